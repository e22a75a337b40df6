# ruff: noqa: F811
import gzip
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trio

from quintet import Allow, Rules, ToolError
from quintet.testing import call, together
from quintet.tools import web
from quintet.tools.web.address import is_public, parse_url
from quintet.tools.web.text import page_text
from tests.context.world import results_of, root  # noqa: F401

TEXT = {"Content-Type": "text/plain"}


class Site(ThreadingHTTPServer):
    """A loopback server. `pages` maps a path to its status, headers and body; a body of None never comes."""

    def __init__(self, pages, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.requests, self.host = pages, [], f"127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=partial(self.serve_forever, 0.01), daemon=True).start()

    def fetch(self, path="/", **arguments):
        return call("web_fetch", url=f"http://{self.host}{path}", **arguments)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.rfile.read() if body is None else self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    sites = []
    yield lambda *arguments: sites.append(Site(*arguments)) or sites[-1]
    for site in sites:
        site.shutdown()
        site.server_close()


def allowing(*hosts):
    return Rules(allow=[f"web({host})" for host in hosts])


async def say_yes(ask):
    return Allow()


async def test_a_page_comes_as_text_in_windows(root, serve):
    html = gzip.compress("<h1>Café</h1><a href='b'>next</a>".encode("latin-1"))
    site = serve({
        "/old": (301, {"Location": "/new/a"}, b""),
        "/new/a": (200, {"Content-Type": "Text/HTML; charset=latin-1", "Content-Encoding": "gzip"}, html),
        "/long%20one": (200, TEXT, b"a" * web.PAGE_CHARACTERS + b"END"),
    })  # fmt: skip
    calls = site.fetch("/old#top"), site.fetch("/long one"), site.fetch("/long one", offset=web.PAGE_CHARACTERS)
    page, first, second = await results_of(root, together(*calls), rules=allowing(site.host))
    assert page.output == f"http://{site.host}/new/a\n\n# Café\n\nnext (http://{site.host}/new/b)"
    assert first.output.endswith(f"a\n[... 3 more characters; go on with offset={web.PAGE_CHARACTERS} ...]")
    assert second.output.endswith("\n\nEND")


async def test_it_asks_by_default(root, serve):
    site = serve({})
    (result,) = await results_of(root, site.fetch())
    assert (result.output.startswith("Not run"), site.requests) == (True, [])


@pytest.mark.parametrize("options", [{"on_ask": say_yes}, {"rules": allowing("*")}])
async def test_a_private_address_needs_a_rule_that_names_it(root, serve, options):
    site = serve({})
    calls = [call("web_fetch", url=f"http://{host}:{site.server_port}") for host in ("127.0.0.1", "LOCALHOST.")]
    results = await results_of(root, *calls, **options)
    assert all("not a public address" in result.output for result in results)
    assert not site.requests


@pytest.mark.parametrize(("on_ask", "refusal"), [(None, "needs approval"), (say_yes, "not a public address")])
async def test_each_redirect_is_judged_afresh(root, serve, on_ask, refusal):
    other = serve({})
    site = serve({"/": (302, {"Location": f"http://{other.host}/"}, b"")})
    (result,) = await results_of(root, site.fetch(), rules=allowing(site.host), on_ask=on_ask)
    assert (refusal in result.output, len(site.requests), other.requests) == (True, 1, [])


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ((404, TEXT, b"No such page"), "HTTP status 404.\n\nNo such page"),
        ((302, {"Location": "/"}, b""), "Gave up after 10 redirects"),
        ((302, {"Location": "file:///nothing"}, b""), "must start with http"),
        ((200, {"Content-Type": "image/png"}, None), "is image/png"),
        ((200, {}, b"\x7fELF\0"), "binary data"),
        ((200, {"Content-Type": "text/plain; charset=zlib"}, b"x"), "encoding zlib"),
        ((200, TEXT | {"Content-Encoding": "gzip"}, b"not gzip"), "Cannot fetch"),
        ((200, TEXT | {"Content-Length": "99"}, b"short"), "Cannot fetch"),
    ],
)
async def test_a_bad_answer_is_an_error_that_names_its_cause(root, serve, page, cause):
    site = serve({"/": page})
    (result,) = await results_of(root, site.fetch(), rules=allowing(site.host))
    assert result.error
    assert cause in result.output


async def test_a_body_that_inflates_hugely_is_cut(root, serve):
    site = serve({"/": (200, TEXT | {"Content-Encoding": "gzip"}, gzip.compress(b"a" * (1 << 22)) * 1000)})
    (result,) = await results_of(root, site.fetch(offset=web.MAX_BYTES - 1), rules=allowing(site.host))
    assert result.output.endswith("\n\na\n[... truncated: only the first 3,145,728 bytes were fetched ...]")


async def test_a_server_that_stalls_is_given_up(root, serve, monkeypatch):
    monkeypatch.setattr(web, "MAX_SECONDS", 0.2)
    site = serve({"/": (200, TEXT, None)})
    (result,) = await results_of(root, site.fetch(), rules=allowing(site.host))
    assert "within 0.2 seconds" in result.output


class Resolver(trio.abc.HostnameResolver):
    """Gives loopback for every name, and counts."""

    def __init__(self):
        self.asked = []

    async def getaddrinfo(self, host, port, *_):
        self.asked.append(host)
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port))]

    async def getnameinfo(self, sockaddr, flags):
        raise OSError


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
async def test_a_name_is_resolved_once_and_its_certificate_is_still_checked(root, serve, monkeypatch):
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key"
    make = f"openssl req -x509 {key} -out cert -subj /CN=good -addext subjectAltName=DNS:good.test"
    subprocess.run(make.split(), cwd=root, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(root / "cert", root / "key")
    monkeypatch.setattr(web, "_tls", lambda: ssl.create_default_context(cafile=root / "cert"))
    trio.socket.set_custom_hostname_resolver(resolver := Resolver())
    site = serve({"/": (200, TEXT, b"hello")}, tls)
    hosts = [f"{name}.test:{site.server_port}" for name in ("good", "bad")]
    calls = [call("web_fetch", url=f"https://{host}") for host in hosts]
    good, bad = await results_of(root, *calls, rules=allowing(*hosts))
    assert good.output.endswith("hello")
    assert "certificate verify failed" in bad.output
    assert [request["Host"] for request in site.requests] == hosts[:1]
    assert resolver.asked == [b"good.test", b"bad.test"]


def test_addresses_are_classified_without_a_connection():
    private = """0.0.0.0 127.9.9.9 10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 169.254.0.1
    192.0.0.100 224.0.0.1 240.0.0.1 :: ::1 fe80::1%lo fc00::1 fec0::1 ff0e::1
    ::ffff:10.0.0.1 ::10.0.0.1 2002:a00:1:: 64:ff9b::a00:1"""
    assert not list(filter(is_public, private.split()))
    assert all(map(is_public, ["93.184.216.34", "2606:4700::1", "64:ff9b::5db8:d822", "::ffff:93.184.216.34"]))


@pytest.mark.parametrize(
    ("url", "target"),
    [
        (" HTTPS://Example.ORG.:443/a", "example.org"),
        ("http://example.org:443", "example.org:443"),
        ("http://bücher.example", "xn--bcher-kva.example"),
        ("http://[2001:db8::1]:81/", "[2001:db8::1]:81"),
    ],
)
def test_a_host_has_one_spelling_for_the_rules(url, target):
    assert parse_url(url).access.target == target


@pytest.mark.parametrize(
    "url",
    ["example.org", "ftp://a/", "http://", "http://a@b/", "http://a\\b/", "http://a:x/", "http://[", "http://a b"],
)
def test_an_unclear_url_is_refused(url):
    with pytest.raises(ToolError, match="Cannot fetch"):
        parse_url(url)


def test_html_keeps_its_structure_and_loses_its_machinery():
    html = """<!doctype html><title>T</title><style>p{}</style><nav><nav>x</nav>menu</nav><![odd]><h2> Use
    it</h2><p>A <b>b</b> &amp; <code>c</code>.<script>if (a<b) x("</p>")</script>
    <ul><li><p>one</li><li></li><li>two</ul>
    <pre><code>if a:\n    <i>b</i></code></pre><table><tr><th>k<th>v<tr><td>1<td>2</table><img alt=map> R&D"""
    assert page_text(html.encode(), "text/html", "utf-8", "http://a/").split("\n\n") == [
        *("T", "## Use it", "A b & `c`.", "- one\n- two", "```\nif a:\n    b\n```", "| k | v\n| 1 | 2"),
        "[image: map] R&D",
    ]
