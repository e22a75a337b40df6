"""Bedrock, Vertex and Azure, through their own auth libraries, with made-up credentials and servers on loopback."""

import hashlib
import hmac
import json
import os
import re
import socket
import struct
import sys
import zlib
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import quote

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from quintet import ConfigError, Model, usual_key_variable
from quintet.providers.endpoint import endpoint_of
from tests.providers import kit
from tests.providers.kit import STREAMS, TEXT, Answer, refusal

SECRET, SESSION, TOKEN = "made-up-secret-key", "made-up-session-token", "made-up-access-token"
SONNET = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """No library may look for a metadata service, or see the user's own credentials."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GCLOUD_", "CLOUD", "AZURE_", "ANTHROPIC_", "IDENTITY_", "MSI_")):
            monkeypatch.delenv(name)
    setenv(monkeypatch, AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
    setenv(monkeypatch, AZURE_TOKEN_CREDENTIALS="EnvironmentCredential")
    look_up, refused = socket.getaddrinfo, []

    def guarded(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            refused.append(host)
            raise OSError(f"{host} is not loopback")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert refused == []


def setenv(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


def client(nursery, script, name):
    """As with --base-url, which names the usual variable."""
    return kit.client(nursery, script, name, api_key=None, api_key_env=usual_key_variable(name))


class TokenService(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers["content-length"] or 0))
        self.server.asked.append(self.path)
        token = {"access_token": TOKEN, "expires_in": self.server.seconds, "expires_on": 2**32, "token_type": "Bearer"}
        self.send_response(self.server.status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(token if self.server.status == 200 else {"error": "invalid_grant"}).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def tokens():
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenService) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}/token", []
        server.status, server.seconds = 200, 3600
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def frame(payload, **headers):
    head = b"".join(
        struct.pack(">B", len(name)) + name + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in ((f":{key}-type".encode(), value) for key, value in headers.items())
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(head) + len(body) + 16, len(head))
    data = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return data + struct.pack(">I", zlib.crc32(data))


EVENTS = re.findall(b"data: (.*)", STREAMS["anthropic"])
FRAMES = b"".join(frame({"bytes": b64encode(data).decode()}, message="event", event="chunk") for data in EVENTS)


def signature_of(request):
    """Signature Version 4, worked out from what arrived."""
    scope, names = re.search(r"Credential=\w+/(\S+), SignedHeaders=(\S+),", request.headers["authorization"]).groups()
    lines = [f"{name}:{request.headers[name]}" for name in names.split(";")]
    canonical = "\n".join(
        ["POST", quote(request.target), "", *lines, "", names, hashlib.sha256(request.raw).hexdigest()]
    )
    signed = ["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, hashlib.sha256(canonical.encode()).hexdigest()]
    key = f"AWS4{SECRET}".encode()
    for part in *scope.split("/"), "\n".join(signed):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


@pytest.fixture
def aws(monkeypatch):
    setenv(monkeypatch, AWS_ACCESS_KEY_ID="MADEUP", AWS_SECRET_ACCESS_KEY=SECRET, AWS_SESSION_TOKEN=SESSION)
    setenv(monkeypatch, AWS_REGION="eu-west-1")


@pytest.mark.parametrize("name", [SONNET, "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1"])
async def test_bedrock_gets_a_signed_request_and_its_frames_are_read(nursery, aws, name):
    throttled = frame({"message": "Too many tokens."}, message="exception", exception="throttlingException")
    script = [throttled, FRAMES[:-1] + b"?", Answer([FRAMES[:7], 0.01, FRAMES[7:]])]
    async with client(nursery, script, f"bedrock:{name}") as c:
        done = await c.ask()
    assert (done.message.text, done.message.calls[0].arguments, done.tokens.input) == (TEXT, kit.ARGUMENTS, 30)
    assert "limiting the rate" in c.deltas[0].reason
    request = c.server.requests[-1]
    assert request.target == f"/v1/model/{name.replace('/', '%2F')}/invoke-with-response-stream"
    assert (request.body["anthropic_version"], {"model", "stream"} & request.body.keys()) == (
        "bedrock-2023-05-31",
        set(),
    )
    assert "/eu-west-1/bedrock/" in request.headers["authorization"]
    assert request.headers["authorization"].endswith(signature_of(request))


async def test_aws_secrets_stay_out_of_messages(nursery, aws):
    async with client(nursery, [refusal(403, f"x-amz-security-token:{SESSION}")], f"bedrock:{SONNET}") as c:
        assert SESSION not in (await c.ask()).message
    assert {SECRET, SESSION} <= set(c.port.secrets)


async def test_a_clouds_credentials_go_to_a_custom_address_only_when_asked_for(nursery, aws):
    async with kit.client(nursery, [FRAMES], f"bedrock:{SONNET}", api_key=None) as c:
        await c.ask()
    assert not {"authorization", "x-amz-security-token"} & c.server.requests[0].headers.keys()


def test_an_aws_profile_gives_the_region_and_the_credentials(monkeypatch, empty_home):
    (empty_home / ".aws").mkdir()
    profile = f"[profile work]\nregion=us-west-2\naws_access_key_id=MADEUP\naws_secret_access_key={SECRET}\n"
    (empty_home / ".aws/config").write_text(profile)
    setenv(monkeypatch, AWS_PROFILE="work")
    endpoint = endpoint_of(Model(f"bedrock:{SONNET}"))
    assert (endpoint.host, endpoint.root, endpoint.secrets) == (
        "bedrock-runtime.us-west-2.amazonaws.com",
        "",
        (SECRET,),
    )


async def test_vertex_gets_a_token_that_is_kept_until_it_expires(nursery, tokens, monkeypatch, tmp_path):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "shop", "client_email": "a@example.org"}
    (file := tmp_path / "account.json").write_text(
        json.dumps(account | {"token_uri": tokens.url, "private_key": pem.decode()})
    )
    setenv(monkeypatch, GOOGLE_APPLICATION_CREDENTIALS=file, CLOUD_ML_REGION="us-east5")
    async with client(nursery, [STREAMS["anthropic"]] * 3, "vertex:claude-haiku-4-5@20251001") as c:
        tokens.status = 400
        assert "Cannot sign in" in (await c.ask()).message
        tokens.status = 200
        for tokens.seconds in 1, 3600, 3600:
            assert (await c.ask()).message.text == TEXT
    request = c.server.requests[-1]
    model = "publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict"
    assert (request.target, len(tokens.asked)) == (f"/v1/projects/shop/locations/us-east5/{model}", 3)
    assert (request.body["anthropic_version"], "model" in request.body) == ("vertex-2023-10-16", False)
    assert request.headers["authorization"] == f"Bearer {TOKEN}"


async def test_azure_gets_an_entra_token_when_there_is_no_key(nursery, tokens, monkeypatch):
    # With these two, the library asks that address, as on App Service, and no metadata service.
    setenv(monkeypatch, IDENTITY_ENDPOINT=tokens.url, IDENTITY_HEADER="made-up")
    setenv(monkeypatch, AZURE_TOKEN_CREDENTIALS="ManagedIdentityCredential")
    async with client(nursery, [STREAMS["openai-responses"]] * 2, "azure:mine") as c:
        assert (await c.ask()).message.text == (await c.ask()).message.text == TEXT
    assert ["cognitiveservices.azure.com" in path for path in tokens.asked] == [True]
    assert (c.server.requests[0].headers["authorization"], c.server.bodies[0]["model"]) == (f"Bearer {TOKEN}", "mine")


AZURE = "https://a.openai.azure.com"


@pytest.mark.parametrize(
    ("name", "variables", "url", "header"),
    [
        ("azure:m", {"AZURE_OPENAI_ENDPOINT": f"{AZURE}/"}, f"{AZURE}/openai/v1/responses", b"api-key"),
        ("azure:m", {"AZURE_OPENAI_ENDPOINT": f"{AZURE}/openai/v1/"}, f"{AZURE}/openai/v1/responses", b"api-key"),
        (
            "azure:m",
            {"AZURE_OPENAI_ENDPOINT": f"{AZURE}/openai/deployments/m/chat/completions?api-version=2024-10-21"},
            f"{AZURE}/openai/v1/responses",
            b"api-key",
        ),
        (
            "bedrock:m",
            {"AWS_DEFAULT_REGION": "us-east-2"},
            "https://bedrock-runtime.us-east-2.amazonaws.com/model/m/",
            b"authorization",
        ),
        (
            "vertex:m",
            {"GOOGLE_CLOUD_PROJECT": "p"},
            "https://aiplatform.googleapis.com/v1/projects/p/locations/global/",
            b"authorization",
        ),
        (
            "vertex:m",
            {"GOOGLE_CLOUD_PROJECT": "p", "CLOUD_ML_REGION": "eu"},
            "https://aiplatform.eu.rep.googleapis.com/v1/",
            b"authorization",
        ),
    ],
)
def test_the_usual_variables_give_the_address_and_a_key_needs_no_login(monkeypatch, name, variables, url, header):
    setenv(monkeypatch, **variables, **{usual_key_variable(name): TOKEN})
    endpoint = endpoint_of(Model(name))
    assert f"https://{endpoint.host}{endpoint.target()}".startswith(url)
    assert (dict(endpoint.headers)[header].decode().endswith(TOKEN), endpoint.site.login) == (True, None)


@pytest.mark.parametrize(
    ("name", "variables", "advice"),
    [
        ("bedrock:m", {}, "AWS_REGION"),
        ("bedrock:m", {"AWS_REGION": "us-east-1"}, "AWS_PROFILE"),
        ("bedrock:m", {"AWS_PROFILE": "missing"}, "missing"),
        ("vertex:m", {"GOOGLE_APPLICATION_CREDENTIALS": "missing.json"}, "gcloud auth"),
        ("vertex:m", {"CLOUDSDK_AUTH_ACCESS_TOKEN": TOKEN}, "ANTHROPIC_VERTEX_PROJECT_ID"),
        ("azure:m", {}, "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_what_is_missing_is_named_before_any_call(monkeypatch, name, variables, advice):
    setenv(monkeypatch, **variables)
    with pytest.raises(ConfigError, match=advice):
        endpoint_of(Model(name))


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.auth", None)
    with pytest.raises(ConfigError, match=r"\[bedrock\]"):
        endpoint_of(Model("bedrock:m"))
