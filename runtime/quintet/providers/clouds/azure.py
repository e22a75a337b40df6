"""Azure OpenAI's v1 API, with a key or with the Entra ID token that azure-identity finds and renews."""

import logging
from collections.abc import Callable
from urllib.parse import urlsplit

from quintet_actors.errors import ConfigError

from ...util.variables import variable
from ..model import Model
from .site import Site, require

_SCOPE = "https://cognitiveservices.azure.com/.default"


def locate(model: Model, *, log_in: bool) -> Site:
    if not (url := model.base_url or variable("AZURE_OPENAI_ENDPOINT")):
        raise ConfigError(f"The model {model.name} needs AZURE_OPENAI_ENDPOINT, such as https://NAME.openai.azure.com.")
    return Site(url=_with_api_path(url), login=_Tokens() if log_in else None)


def _with_api_path(url: str) -> str:
    """The portal shows a resource's address bare, or with the path and version of the older API."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return url
    before, found, after = parts.path.rstrip("/").partition("/openai")
    if (before and not found) or after.startswith("/v1"):
        return url
    query = "&".join(pair for pair in parts.query.split("&") if not pair.startswith("api-version="))
    return parts._replace(path=f"{before}/openai/v1", query=query).geturl()


class _Tokens:
    def __init__(self) -> None:
        self.secrets: tuple[str, ...] = tuple(filter(None, [variable("AZURE_CLIENT_SECRET")]))
        if given := variable("AZURE_OPENAI_AD_TOKEN"):
            self._token: Callable[[], str] = lambda: given
            self.secrets = (given,)
            return
        try:
            require("azure", "azure.identity")
        except ConfigError as error:
            raise ConfigError(f"Set AZURE_OPENAI_API_KEY, or sign in with Entra ID. {error}") from None
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        # Its warnings repeat the error that the run reports.
        logging.getLogger("azure.identity").addHandler(logging.NullHandler())
        try:
            self._token = get_bearer_token_provider(DefaultAzureCredential(), _SCOPE)
        except ValueError as error:
            raise ConfigError(f"The Azure credentials cannot be loaded: {error}") from None

    def headers(self, url: str, body: list[bytes]) -> dict[str, str]:
        return {"authorization": f"Bearer {self._token()}"}
