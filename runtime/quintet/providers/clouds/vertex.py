"""Claude on Google Vertex AI, with the Application Default Credentials that google-auth finds and renews."""

import re
import threading
from typing import Any
from urllib.parse import quote

from quintet_actors.errors import ConfigError

from ...util.variables import variable
from ..model import Model
from .site import Site, require

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


def locate(model: Model, *, log_in: bool) -> Site:
    login = _Tokens() if log_in else None
    region = variable("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") or "global"
    project = variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT") or (login and login.project)
    if not project:
        raise ConfigError(f"The model {model.name} needs a Google Cloud project. Set ANTHROPIC_VERTEX_PROJECT_ID.")
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise ConfigError(f"CLOUD_ML_REGION must be a region such as us-east5, or global, not {region!r}.")
    place = f"/projects/{quote(project, safe=':')}/locations/{region}"
    return Site(
        url=model.base_url or f"https://{_HOSTS.get(region, f'{region}-aiplatform')}.googleapis.com/v1",
        path=f"{place}/publishers/anthropic/models/{quote(model.id, safe='@')}:streamRawPredict",
        login=login,
    )


class _Tokens:
    def __init__(self) -> None:
        require("vertex", "google.auth", "google.auth.transport.requests")
        import google.auth
        from google.auth.exceptions import GoogleAuthError

        try:
            found: tuple[Any, str | None] = google.auth.default(scopes=[_SCOPE])
        except GoogleAuthError as error:
            raise ConfigError(
                "No Google credentials could be loaded. Run `gcloud auth application-default login`, "
                f"or set GOOGLE_APPLICATION_CREDENTIALS. {error}"
            ) from None
        self._credentials, self.project = found
        self._renewing = threading.Lock()

    @property
    def secrets(self) -> tuple[str, ...]:
        return (self._credentials.token,) if self._credentials.token else ()

    def headers(self, url: str, body: list[bytes]) -> dict[str, str]:
        from google.auth.transport.requests import Request

        headers: dict[str, str] = {}
        with self._renewing:
            if not self._credentials.valid:
                self._credentials.refresh(Request())
            self._credentials.apply(headers)
        return headers
