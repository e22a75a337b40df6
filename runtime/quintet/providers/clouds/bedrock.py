"""Claude on Amazon Bedrock: botocore finds the credentials, signs each request and reads the binary event stream."""

import re
from base64 import b64decode
from typing import Any
from urllib.parse import quote

import msgspec

from quintet_actors.errors import ConfigError

from ...util.variables import variable
from ..faults import Fault, FaultKind
from ..model import Model
from .site import Site, require

_REGION_IN_URL = re.compile(r"\bbedrock-runtime(?:-fips)?\.([a-z0-9-]+)\.")


def locate(model: Model, *, log_in: bool) -> Site:
    require("bedrock", "botocore.auth", "botocore.eventstream", "botocore.session")
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    session, named = Session(), _REGION_IN_URL.search(model.base_url or "")
    try:
        region = named[1] if named else variable("AWS_REGION") or session.get_config_variable("region")
        if not re.fullmatch(r"[a-z0-9-]+", region or "") and (log_in or not model.base_url):
            raise ConfigError(f"The model {model.name} needs a region, such as us-east-1. Set AWS_REGION.")
        login = _Signer(session.get_credentials(), region) if log_in else None
    except (BotoCoreError, ClientError) as error:
        raise ConfigError(f"The AWS credentials cannot be loaded: {error}") from None
    return Site(
        url=model.base_url or f"https://bedrock-runtime.{region}.amazonaws.com",
        path=f"/model/{quote(model.id, safe=':')}/invoke-with-response-stream",
        login=login,
        events=_EventStream,
    )


class _Signer:
    def __init__(self, credentials: Any, region: str) -> None:
        if credentials is None:
            raise ConfigError(
                "No AWS credentials were found. Set AWS_PROFILE, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or AWS_BEARER_TOKEN_BEDROCK."
            )
        self._credentials, self._region, self._last = credentials, region, credentials.get_frozen_credentials()

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(filter(None, (self._last.token, self._last.secret_key)))

    def headers(self, url: str, body: list[bytes]) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        self._last = self._credentials.get_frozen_credentials()
        request = AWSRequest(method="POST", url=url, data=b"".join(body))
        SigV4Auth(self._last, "bedrock", self._region).add_auth(request)
        return dict(request.headers.items())


class _Payload(msgspec.Struct):
    encoded: str = msgspec.field(default="", name="bytes")
    message: str = ""


class _EventStream:
    """The `EventSource` for AWS's frames. Each wraps one of Anthropic's events, or an exception."""

    non_event_body = b""

    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer

        self._frames = EventStreamBuffer()

    def feed(self, chunk: bytes) -> list[bytes]:
        from botocore.eventstream import ParserError

        self._frames.add_data(chunk)
        try:
            return [_event(frame.headers, frame.payload) for frame in self._frames]
        except (ParserError, ValueError) as error:
            raise Fault(FaultKind.TRANSIENT, f"a frame of the reply is malformed ({error})") from None

    def close(self) -> list[bytes]:
        return []


def _event(headers: dict[str, str], payload: bytes) -> bytes:
    fields = msgspec.json.decode(payload or b"{}", type=_Payload)
    if kind := headers.get(":exception-type") or headers.get(":error-code"):
        error = {"type": kind, "message": fields.message or headers.get(":error-message")}
        return msgspec.json.encode({"type": "error", "error": error})
    return b64decode(fields.encoded)
