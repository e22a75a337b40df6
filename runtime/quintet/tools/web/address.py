"""What a URL asks for, and whether an address is on the public internet. No I/O."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import quote, urljoin, urlsplit

from attrs import frozen

from quintet_actors.errors import ToolError
from quintet_actors.ports.tool import Access

MAX_URL = 8192  # common servers refuse more
_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_.:-]+")
_NAT64 = ip_network("64:ff9b::/96")
# `is_global` passes these: protocol assignments (before Python 3.11.10), Azure's host service, and old site-local ones.
_INTERNAL = tuple(map(ip_network, ("192.0.0.0/24", "168.63.129.16/32", "fec0::/10")))


@frozen(kw_only=True)
class Target:
    """A URL in the one form that is both judged and requested, so that no two parsers can disagree about it."""

    scheme: str
    host: str
    port: int
    path: str  # with the query

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"

    @property
    def access(self) -> Access:
        return Access("web", self.authority)


def parse_url(url: str, base: str = "") -> Target:
    """The target of a plain http or https URL. Raises ToolError for any other."""
    try:
        if len(url) > MAX_URL:
            raise ValueError(f"it is longer than {MAX_URL:,} characters")
        parts = urlsplit(urljoin(base, url.strip()))
        host = (parts.hostname or "").encode("idna").decode().lower().removesuffix(".")
        if parts.scheme not in _PORTS or not _HOST.fullmatch(host):
            raise ValueError("it must start with http:// or https:// and a host")
        if "@" in parts.netloc:
            raise ValueError("it may not hold a user name or a password")
        path = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe="%/?:@!$&'()*+,;=[]")
        return Target(scheme=parts.scheme, host=host, port=parts.port or _PORTS[parts.scheme], path=path)
    except ValueError as error:
        raise ToolError(f"Cannot fetch {url[:200]!r}: {error}.") from None


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):  # which can carry an IPv4 address in three ways
        ip = ip.ipv4_mapped or ip.sixtofour or (IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip)
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or any(ip in network for network in _INTERNAL))
