"""A model's name and settings, as the caller or the user's config gives them."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from attrs import Attribute, evolve, field, fields, frozen

from quintet_actors.errors import ConfigError

from .presets import PRESETS, Preset

SECRET_NAME = re.compile(r"api.?key|(^|[-_])(key|token)$|secret|password|auth|cookie", re.IGNORECASE)
_PRICE_PARTS = {"input", "output", "cache_read", "cache_write"}
_CREDENTIALS = ("api_key", "api_key_env", "headers")


def _is(kind: type, words: str) -> Any:
    def check(_: object, attribute: "Attribute[Any]", value: object) -> None:
        if value is not None and not isinstance(value, kind):
            raise ConfigError(f"A model's {attribute.name} must be {words}, not {type(value).__name__}.")

    return check


def _size(_: object, attribute: "Attribute[Any]", value: object) -> None:
    if value is not None and not (type(value) is int and value > 0):
        raise ConfigError(f"A model's {attribute.name} must be a whole number above zero, not {value!r}.")


def _price(_: object, __: object, price: Mapping[str, float] | None) -> None:
    if price is not None and not (
        {"input", "output"} <= set(price) <= _PRICE_PARTS
        and all(isinstance(part, int | float) and 0 <= part < float("inf") for part in price.values())
    ):
        raise ConfigError(
            "A model's price needs input and output, and may have cache_read and cache_write, "
            f"in US dollars per million tokens; got {dict(price)}."
        )


def _name(_: object, __: object, name: Any) -> None:
    if not isinstance(name, str):
        raise ConfigError(f"A model's name must be a string of the form PROVIDER:NAME, not {type(name).__name__}.")


def _variable(_: object, __: object, name: str | None) -> None:
    if name and not name.isidentifier():  # It is not quoted, since it may be the key itself.
        raise ConfigError("A model's api_key_env must be the name of an environment variable, such as MY_API_KEY.")


_TEXT, _TABLE = _is(str, "a string"), _is(Mapping, "a table")


@frozen(kw_only=True)
class _Settings:
    base_url: str | None = field(default=None, validator=_TEXT, repr=lambda url: repr(url and public_url(url)))
    api_key: str | None = field(default=None, validator=_TEXT, repr=False)
    api_key_env: str | None = field(default=None, validator=[_TEXT, _variable])
    headers: Mapping[str, str] | None = field(default=None, validator=_TABLE, repr=False, hash=False)
    context_window: int | None = field(default=None, validator=_size)
    max_output: int | None = field(default=None, validator=_size)
    reasoning_effort: str | None = field(default=None, validator=_TEXT)
    extra_body: Mapping[str, Any] | None = field(default=None, validator=_TABLE, repr=False, hash=False)
    price: Mapping[str, float] | None = field(default=None, validator=[_TABLE, _price], hash=False)
    images: bool | None = field(default=None, validator=_is(bool, "true or false"))
    silence_seconds: int | None = field(default=None, validator=_size)


@frozen
class Model(_Settings):
    """A model named `PROVIDER:NAME`, with its settings. What is left as None is found out or has a default.

    The key is `api_key`, else the variable named by `api_key_env`, else the provider's usual variable. A custom
    `base_url` never gets the usual variable's key. `price` is in US dollars per million tokens.
    """

    name: str = field(validator=_name)
    entry: str | None = field(default=None, kw_only=True)  # its [models] table, from which a resume refills secrets

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0]

    @property
    def id(self) -> str:
        """The name that the provider knows."""
        return self.name.partition(":")[2]

    def storable(self) -> "Model":
        """The copy that may be stored: no key, no headers, and nothing secret in the URL or the extra body."""
        body = self.extra_body and {key: value for key, value in self.extra_body.items() if not SECRET_NAME.search(key)}
        url = self.base_url and public_url(self.base_url)
        return evolve(self, api_key=None, headers=None, base_url=url, extra_body=body)


@frozen(kw_only=True)
class ModelEntry(_Settings):
    """One `[models.NAME]` table.

    With `model = "PROVIDER:NAME"` it is an alias, used as NAME. With `model = "PROVIDER"` it is a provider of the
    user's own, used as NAME:MODEL. Without `model` it holds settings for the built-in provider or the model NAME.
    """

    model: str | None = field(default=None, validator=_TEXT)


def resolve(model: Model | str, entries: Mapping[str, ModelEntry]) -> Model:
    """Name a built-in provider, and fill in from the entries what is unset. Resolving again changes nothing."""
    model = Model(model) if isinstance(model, str) else model
    prefix, colon, rest = (part.strip() for part in (model.entry or model.name).partition(":"))
    asked = name = f"{prefix if prefix in entries else prefix.lower()}{colon}{rest}"
    model = evolve(model, name=model.name if model.entry else name)
    seen: set[str] = set()
    while key := next((key for key in (name, name.partition(":")[0]) if key in entries and key not in seen), None):
        seen.add(key)
        model = _filled(model, entries[key])
        name = (entries[key].model or key) + name[len(key) :]
    if seen and not model.entry:
        model = evolve(model, name=name, entry=asked)
    preset_of(model)
    return model


def _filled(model: Model, entry: ModelEntry) -> Model:
    """An entry's credentials go only to the address that is written beside them."""
    unset = {each.name for each in fields(_Settings) if getattr(model, each.name) is None}
    changes = {name: getattr(entry, name) for name in unset}
    if entry.extra_body and model.extra_body:
        changes["extra_body"] = {**entry.extra_body, **model.extra_body}
    if model.base_url and entry.base_url and model.base_url == public_url(entry.base_url):
        changes["base_url"] = entry.base_url
    elif model.base_url and model.base_url != entry.base_url:
        changes = {name: value for name, value in changes.items() if name not in _CREDENTIALS}
    return evolve(model, **changes)


def preset_of(model: Model) -> Preset:
    if not model.id or not model.name.isprintable():
        raise ConfigError(f"The model {model.name!r} must be written PROVIDER:NAME, such as openai:gpt-5.")
    if model.provider not in PRESETS:
        raise ConfigError(
            f"Unknown provider {model.provider!r}. Use one of {', '.join(PRESETS)}, or add it under [models]."
        )
    preset = PRESETS[model.provider]
    # OpenAI's own recent models refuse tools on Chat Completions unless their reasoning is switched off.
    if model.provider == "openai" and preset.is_at(model.base_url or preset.base_url):
        return PRESETS["openai-responses"]
    return preset


def usual_key_variable(name: str) -> str | None:
    """The environment variable from which the provider of `PROVIDER:NAME` usually takes its key."""
    preset = PRESETS.get(name.partition(":")[0].strip().lower())
    return preset.key_variable if preset else None


def public_url(url: str) -> str:
    """The URL without its user and password, and with no query but the API version."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return "(a malformed URL)"
    query = "&".join(pair for pair in parts.query.split("&") if pair.startswith("api-version="))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query, fragment="").geturl()
