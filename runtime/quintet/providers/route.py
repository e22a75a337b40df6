"""The way to an endpoint: the proxy and the certificates that the environment names."""

import ssl
from collections.abc import Callable
from importlib.util import find_spec
from ipaddress import ip_address
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import httpcore2
from attrs import frozen

from quintet_actors.errors import ConfigError

from .endpoint import Endpoint, split_url


@frozen
class Route:
    endpoint: Endpoint
    tls: ssl.SSLContext | None
    proxy: httpcore2.Proxy | None

    def url(self, target: str) -> httpcore2.URL:
        return httpcore2.URL(
            scheme=self.endpoint.scheme, host=self.endpoint.host, port=self.endpoint.port, target=target
        )


def load_certificates() -> ssl.SSLContext:
    """The trusted certificates. This blocks and takes a megabyte: call it in a thread, and share the result."""
    try:
        return httpcore2.default_ssl_context()
    except OSError as error:
        raise ConfigError(f"The certificates named by SSL_CERT_FILE cannot be loaded: {error}.") from None


def find_route(endpoint: Endpoint, certificates: Callable[[], ssl.SSLContext]) -> Route:
    """The proxy and certificates for an endpoint. This blocks, since some systems keep proxy settings on disk."""
    proxies = getproxies()
    address = proxies.get(endpoint.scheme) or proxies.get("all")
    tls = certificates() if endpoint.scheme == "https" else None
    authority = f"{endpoint.host}:{endpoint.port}" if endpoint.port else endpoint.host
    if not address or _is_loopback(endpoint.host) or proxy_bypass(authority):
        return Route(endpoint, tls, None)
    address = address if "://" in address else f"http://{address}"
    url, host = split_url(address, "proxy URL in the environment", ("http", "https", "socks5", "socks5h"))
    if url.scheme.startswith("socks") and not find_spec("socksio"):
        raise ConfigError("The environment names a SOCKS proxy, which needs a package: pip install socksio")
    proxy = httpcore2.Proxy(
        httpcore2.URL(scheme=url.scheme, host=host, port=url.port, target="/"),
        auth=(unquote(url.username).encode(), unquote(url.password or "").encode()) if url.username else None,
        ssl_context=certificates() if url.scheme == "https" else None,
    )
    return Route(endpoint, tls, proxy)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
