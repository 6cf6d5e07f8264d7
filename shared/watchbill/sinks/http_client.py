"""Every HTTP client is built here, so that all of them read the proxy settings as curl does.

httpx's own reading is not used: it fails on settings that have no bearing on the URL in hand.
httpx is imported only where it is used, since it takes longer to load than a command takes to run.
"""

import ipaddress
import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.request import getproxies, getproxies_environment

from watchbill.fold.errors import BadInput

if TYPE_CHECKING:
    import httpx

_EXEMPTING, _LOADING = threading.Lock(), threading.Lock()
IDLE_CONNECTIONS = 20


class Origin(NamedTuple):
    """What decides a route, under the names that `httpx.URL` gives it."""

    scheme: str
    host: str
    port: int | None

    @property
    def raw_host(self) -> bytes:
        return self.host.encode()


def client_for(
    url: str, timeout: "httpx.Timeout | None", transport: "httpx.BaseTransport | None" = None
) -> "httpx.Client":
    """A client for that URL's origin only, since another origin may need another route."""
    import httpx

    with _settings(httpx.InvalidURL):
        transport = transport or httpx.HTTPTransport(**_route(url))
    return httpx.Client(timeout=timeout, transport=transport, trust_env=False)


def async_client_for(url: str, timeout: "httpx.Timeout | None") -> "httpx.AsyncClient":
    import httpx

    with _settings(httpx.InvalidURL):
        transport = httpx.AsyncHTTPTransport(**_route(url))
    return httpx.AsyncClient(timeout=timeout, transport=transport, trust_env=False)


def authorities() -> ssl.SSLContext:
    # Without the lock, each thread of a burst would miss the cache and load its own copy.
    with _settings(), _LOADING:
        return _authorities(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


def proxy_for(url: "httpx.URL | Origin") -> str | None:
    """Loopback never has one: a proxy would carry a key or a secret off this machine in clear."""
    proxies = getproxies()
    proxy = (proxies.get(url.scheme) or proxies.get("all") or "").strip()
    exempt = proxies.get("no", "").replace(",", " ").lower().split()
    if not proxy or is_loopback(url.host) or any(_covers(entry, url) for entry in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def exempt_from_proxy(host: str) -> None:
    """Add a host to NO_PROXY, for a library that takes its route only from the environment."""
    with _EXEMPTING:
        proxies = getproxies_environment()
        exempt = proxies.pop("no", "")
        if proxies and not {"*", host} & set(exempt.split(",")):
            os.environ["no_proxy"] = f"{exempt},{host}".lstrip(",")


def plain_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """An IPv4 address as itself, even if it is written as IPv6. A name raises `ValueError`."""
    address = ipaddress.ip_address(host)
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    try:
        return plain_address(host).is_loopback
    except ValueError:
        return host.removesuffix(".") == "localhost"


def _covers(entry: str, url: "httpx.URL | Origin") -> bool:
    """An entry of NO_PROXY is `*`, a domain, an address or a network, perhaps with a port."""
    port = url.port or (443 if url.scheme == "https" else 80)
    entry = entry.removeprefix(f"{url.scheme}://")
    # A bare IPv6 address has no port, though it may end like one.
    if entry.count(":") == 1 or "]:" in entry:
        entry = entry.removesuffix(f":{port}")
    with suppress(ValueError):
        network = ipaddress.ip_network(entry.replace("[", "").replace("]", ""), strict=False)
        return ipaddress.ip_address(url.host) in network
    domain = "." + entry.removeprefix("*.").strip(".")
    names = (url.host, url.raw_host.decode())
    return entry == "*" or any(f".{name.rstrip('.')}".endswith(domain) for name in names)


def _route(url: str) -> dict[str, Any]:
    import httpx

    where = httpx.URL(url)
    # Plain HTTP gets a context that trusts nobody, which spares loading the authorities.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if where.scheme == "http" else authorities()
    # Each wait keeps a connection, so httpx's own limit of 100 would hold up the next one.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=IDLE_CONNECTIONS)
    return {"verify": tls, "proxy": proxy_for(where), "limits": limits}


@cache
def _authorities(file: str | None, folder: str | None) -> ssl.SSLContext:
    if folder and not file:
        return ssl.create_default_context(capath=folder)
    import certifi

    return ssl.create_default_context(cafile=file or certifi.where())


@contextmanager
def _settings(*errors: type[Exception]) -> Iterator[None]:
    unusable: tuple[type[Exception], ...] = (OSError, ValueError, ImportError, *errors)
    try:
        yield
    except unusable as error:
        # The message could hold a proxy's password.
        raise BadInput(
            f"the proxy or certificate settings cannot be used ({type(error).__name__}); "
            "check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and SSL_CERT_FILE"
        ) from None
