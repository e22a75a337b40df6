"""A model's address, headers and secrets, checked before any request is sent."""

import os
import re
from base64 import b64encode
from collections.abc import Mapping
from importlib import import_module
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from attrs import evolve, field, frozen

from quintet_actors.errors import ConfigError
from quintet_actors.text import MIN_SECRET

from .clouds.site import Site
from .model import SECRET_NAME, Model, preset_of, public_url
from .presets import Dialect, Preset

ANTHROPIC_VERSION = "2023-06-01"

_PATHS = {"chat": "/chat/completions", "responses": "/responses", "anthropic": "/messages"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")
_FRAMING = ("content-length", "transfer-encoding")


@frozen(kw_only=True)
class Endpoint:
    scheme: str
    host: str
    port: int | None
    root: str  # the path under which the API's own paths lie
    query: str = field(repr=False)
    format: str
    headers: tuple[tuple[bytes, bytes], ...] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    shown: str  # the base URL, fit for messages
    key_advice: str
    site: Site = field(repr=False)

    def target(self, path: str | None = None, query: str = "") -> str:
        """The request target for a path of the API; by default, that of a model call."""
        query = "&".join(filter(None, (self.query, query)))
        return self.root + (path or self.site.path or _PATHS[self.format]) + (query and f"?{query}")

    def redact(self, text: str) -> str:
        for secret in self.secrets + (self.site.login.secrets if self.site.login else ()):
            text = text.replace(secret, "[secret]")
        return text


def base_url_of(model: Model) -> str:
    return (model.base_url or preset_of(model).base_url).strip()


def is_vendors_own(model: Model) -> bool:
    """Whether the model is at its preset's address, rather than at a custom one."""
    return preset_of(model).is_at(base_url_of(model))


def key_variable(model: Model) -> str | None:
    if model.own_key:
        return None
    return model.api_key_env or (preset_of(model).key_variable if is_vendors_own(model) else None)


def key_of(model: Model) -> str:
    return (model.api_key or os.environ.get(key_variable(model) or "", "")).strip()


def dialect_of(model: Model) -> Dialect:
    dialect = preset_of(model).dialect
    return dialect if model.images is None else evolve(dialect, images=model.images)


def _site_of(model: Model) -> Site:
    """A model's address and login. A cloud's credentials go only where its usual key would, and only without a key."""
    preset = preset_of(model)
    if not preset.cloud:
        return Site(url=base_url_of(model))
    log_in = not (key_of(model) or model.holds_key) and key_variable(model) == preset.key_variable
    site: Site = import_module(f".clouds.{preset.cloud}", __package__).locate(model, log_in=log_in)
    return site


def endpoint_of(model: Model) -> Endpoint:
    """A model's endpoint. Raises ConfigError for a bad URL, key, header or credentials. For a cloud it blocks."""
    preset, key, variable = preset_of(model), key_of(model), key_variable(model)
    if model.own_key and not model.holds_key:
        raise ConfigError(
            "This session was made with a key of its own, which is not stored. "
            f"Open it with model=Model({model.entry or model.name!r}, api_key=...), or name an api_key_env."
        )
    site = _site_of(model)
    url, host = split_url(site.url.strip(), "base URL", ("http", "https"))
    advice = f"the variable {variable}" if variable and not model.api_key else "the model's api_key"
    if site.login:
        advice = f"your {preset.cloud} credentials"
    elif not key and not model.headers and preset.key_variable and is_vendors_own(model):
        raise ConfigError(f"The model {model.name} needs an API key. Set {advice}.")
    if not _HEADER_VALUE.fullmatch(key):
        raise ConfigError(f"The API key holds a line break or a character outside ASCII. Check {advice}.")
    root = quote(url.path, safe="/%:@=+,;").rstrip("/").removesuffix(_PATHS[preset.format])
    headers = _own_headers(preset, key, url, host) | _checked(model.headers or {})
    return Endpoint(
        scheme=url.scheme,
        host=host,
        port=url.port,
        root=root.removesuffix("/v1") + "/v1" if preset.format == "anthropic" and preset.cloud != "bedrock" else root,
        query=quote(url.query, safe="/%:@=+,;&"),
        format=preset.format,
        headers=tuple((name.encode(), value.encode()) for name, value in headers.items()),
        secrets=_secrets(key, url, headers) + (site.login.secrets if site.login else ()),
        shown=public_url(site.url),
        key_advice=advice,
        site=site,
    )


def split_url(text: str, what: str, schemes: tuple[str, ...]) -> tuple[SplitResult, str]:
    """The parts of a URL and its host in ASCII. The error does not quote the URL, which may hold a secret."""
    try:
        url = urlsplit(text)
        host = (url.hostname or "").encode("idna").decode()
        if url.scheme in schemes and re.fullmatch(r"[\w.:%-]+", host) and url.port != 0:
            return url, host
    except ValueError:
        pass
    raise ConfigError(f"The {what} is malformed. Write it as {schemes[0]}://HOST:PORT/PATH, or with {schemes[1]}.")


def _own_headers(preset: Preset, key: str, url: SplitResult, host: str) -> dict[str, str]:
    authority = f"[{host}]" if ":" in host else host
    if url.port:
        authority += f":{url.port}"
    headers = {
        "host": authority,
        "user-agent": "quintet",
        "content-type": "application/json",
        "accept-encoding": "identity",
    }
    if preset.format == "anthropic" and not preset.cloud:
        headers["anthropic-version"] = ANTHROPIC_VERSION
    if key:
        headers |= {preset.key_header: key} if preset.key_header else {"authorization": f"Bearer {key}"}
    if url.username:
        login = unquote(f"{url.username}:{url.password or ''}")
        headers["authorization"] = f"Basic {b64encode(login.encode()).decode()}"
    return headers


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING:
            raise ConfigError(f"The model cannot have a header named {str(name).partition(':')[0]!r}.")
        if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value.strip()):
            raise ConfigError(f"The value of the header {name} must be one line of ASCII text.")
    return {name.lower(): value.strip() for name, value in headers.items()}


def _secrets(key: str, url: SplitResult, headers: Mapping[str, str]) -> tuple[str, ...]:
    found = {key, unquote(url.password or url.username or "")}
    found |= {value for name, value in parse_qsl(url.query) if name != "api-version"}
    found |= {value.rpartition(" ")[2] for name, value in headers.items() if SECRET_NAME.search(name)}
    return tuple(sorted((secret for secret in found if len(secret) >= MIN_SECRET), key=len, reverse=True))
