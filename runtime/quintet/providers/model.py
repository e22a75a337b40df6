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
_KEY_HEADERS = {"authorization", "x-api-key", "api-key", "x-goog-api-key"}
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
    #: as the provider's own SDK takes it. `OPENAI_BASE_URL` and its like are not read
    base_url: str | None = field(default=None, validator=_TEXT, repr=lambda url: repr(url and public_url(url)))
    api_key: str | None = field(default=None, validator=_TEXT, repr=False)
    api_key_env: str | None = field(default=None, validator=[_TEXT, _variable])  # the variable that holds the key
    #: they replace Quintet's own
    headers: Mapping[str, str] | None = field(default=None, validator=_TABLE, repr=False, hash=False)
    context_window: int | None = field(default=None, validator=_size)  # in tokens
    max_output: int | None = field(default=None, validator=_size)  # tokens of one reply
    #: as the provider names it, such as "none" or "high". A Claude model that must think takes "none" as its least
    reasoning_effort: str | None = field(default=None, validator=_TEXT)
    #: request fields, merged over Quintet's own. None removes a field
    extra_body: Mapping[str, Any] | None = field(default=None, validator=_TABLE, repr=False, hash=False)
    #: `input`, `output`, and optionally `cache_read` and `cache_write`
    price: Mapping[str, float] | None = field(default=None, validator=[_TABLE, _price], hash=False)
    #: False replaces each image with a note
    images: bool | None = field(default=None, validator=_is(bool, "true or false"))
    #: how long the server may send nothing; by default 300
    silence_seconds: int | None = field(default=None, validator=_size)


@frozen
class Model(_Settings):
    """A model named `PROVIDER:NAME`, with its settings. What is left as None is found out or has a default.

    The key is `api_key`, else the variable named by `api_key_env`, else the provider's usual variable. A custom
    `base_url` never gets the usual variable's key, and a model given a key, even an empty one, never gets another.
    `price` is in US dollars per million tokens.
    """

    name: str = field(validator=_name)
    entry: str | None = field(default=None, kw_only=True)  # its [models] table, from which a resume refills secrets
    own_key: bool = field(default=False, kw_only=True)  # the caller gave its key, so none is looked for elsewhere

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0]

    @property
    def id(self) -> str:
        """The name that the provider knows."""
        return self.name.partition(":")[2]

    @property
    def holds_key(self) -> bool:
        """Whether it holds a key itself: as `api_key`, in a header, or as a login in its URL."""
        headers = {str(name).lower() for name in self.headers or ()}
        return self.api_key is not None or bool(headers & _KEY_HEADERS or re.search("//[^/]*@", self.base_url or ""))

    def storable(self) -> "Model":
        """The copy that may be stored: no key, no headers, and nothing secret in the URL or the extra body."""
        body = self.extra_body and {key: value for key, value in self.extra_body.items() if not SECRET_NAME.search(key)}
        url = self.base_url and public_url(self.base_url)
        key = "" if self.own_key and self.api_key == "" else None
        return evolve(self, api_key=key, headers=None, base_url=url, extra_body=body)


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
    if not model.entry:  # otherwise its key may have come from there
        model = evolve(model, name=name, own_key=model.own_key or model.holds_key)
    seen: set[str] = set()
    while key := next((key for key in (name, name.partition(":")[0]) if key in entries and key not in seen), None):
        seen.add(key)
        model = _filled(model, entries[key])
        name = (entries[key].model or key) + name[len(key) :]
    if seen and not model.entry:
        model = evolve(model, name=name, entry=asked)
    preset_of(model)
    return model


def keeping_own_key(model: Model | str, had_own_key: bool) -> Model:
    """A session's next model. If the last had its own key, this one must bring a key or name its variable."""
    model = Model(model) if isinstance(model, str) else model
    return evolve(model, own_key=True) if had_own_key and (model.entry or not model.api_key_env) else model


def _filled(model: Model, entry: ModelEntry) -> Model:
    """The model with what it leaves unset from an entry, whose credentials go only to the address beside them."""
    unset = {each.name for each in fields(_Settings) if getattr(model, each.name) is None}
    changes = {name: getattr(entry, name) for name in unset}
    if entry.extra_body and model.extra_body:
        changes["extra_body"] = {**entry.extra_body, **model.extra_body}
    if model.base_url and entry.base_url and model.base_url == public_url(entry.base_url):
        changes["base_url"] = entry.base_url
    elif model.base_url and model.base_url != entry.base_url:
        changes = {name: value for name, value in changes.items() if name not in _CREDENTIALS}
    if model.own_key or model.api_key_env not in (None, entry.api_key_env):
        changes = {name: value for name, value in changes.items() if name not in ("api_key", "api_key_env")}
        if url := changes.get("base_url"):
            changes["base_url"] = public_url(url)
        if headers := changes.get("headers"):
            changes["headers"] = {name: value for name, value in headers.items() if name.lower() not in _KEY_HEADERS}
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
