"""An HTTP request and response, apart from whichever server carries them."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import quote

import msgspec

from watchbill.fold.errors import KeyRefused, TooLarge, Unreachable, WatchbillError, WrongMethod
from watchbill.fold.limits import REQUEST_BYTES

PING_PATH = "/ping"


class HttpRequest(msgspec.Struct, frozen=True):
    method: str
    path: str
    # Still percent-encoded.
    query: str = ""
    authorization: str = ""
    body: bytes = b""
    # The scheme and host by which the caller came.
    origin: str = ""
    # The caller's address, for the log.
    client: str = ""
    # All of them, with names in lower case.
    headers: Mapping[str, str] = {}

    @property
    def prefix(self) -> str:
        """The path under which a proxy serves the app, such as `/wb`. `path` comes without it.

        Each proxy adds to the header, and no value of it can lead to another host.
        """
        given = re.split("[/,]", self.headers.get("x-forwarded-prefix", ""))
        segments = (each for each in map(str.strip, given) if each.strip("."))
        return "".join("/" + quote(each, safe="%:@+=", errors="replace") for each in segments)

    @property
    def accept_encoding(self) -> str:
        return self.headers.get("accept-encoding", "")

    @property
    def if_none_match(self) -> str:
        return self.headers.get("if-none-match", "")

    @property
    def is_ping(self) -> bool:
        """A ping has its key in its path, which must therefore never be logged."""
        return self.path.startswith(f"{PING_PATH}/")

    @property
    def bearer(self) -> str:
        if self.is_ping:
            return self.path.split("/")[2]
        scheme, _, key = self.authorization.strip().partition(" ")
        if scheme.lower() != "bearer":
            raise KeyRefused("no key was given; send `Authorization: Bearer KEY`")
        return key.strip()


def require_method(request: HttpRequest, *methods: str) -> None:
    """HEAD goes with GET, and the server that carries the response leaves its body out."""
    if ("GET" if request.method == "HEAD" else request.method) not in methods:
        allow = ", ".join(methods).replace("GET", "GET, HEAD")
        raise WrongMethod(f"this path takes {' or '.join(methods)}", allow=allow)


def require_size(body_bytes: int, limit: int = REQUEST_BYTES) -> None:
    if body_bytes > limit:
        raise TooLarge(f"the request is over the limit of {limit:,} bytes; send less")


class HttpResponse(msgspec.Struct, frozen=True):
    status: int
    body: bytes
    content_type: str = "application/json"
    extra_headers: Mapping[str, str] = {}

    @property
    def headers(self) -> dict[str, str]:
        return {
            "content-type": self.content_type,
            "cache-control": "no-store",
            "x-content-type-options": "nosniff",
            **self.extra_headers,
        }


# A page is whatever is served without a bearer key.
PageHandler = Callable[[HttpRequest], HttpResponse]
# It answers the requests that an MCP tool makes for its caller.
Relay = Callable[[HttpRequest], HttpResponse]


def get_only(page: PageHandler) -> PageHandler:
    def answer(request: HttpRequest) -> HttpResponse:
        require_method(request, "GET")
        return page(request)

    return answer


def json_response(value: object, headers: Mapping[str, str] | None = None) -> HttpResponse:
    return HttpResponse(200, msgspec.json.encode(value) + b"\n", extra_headers=headers or {})


def problem_response(error: WatchbillError) -> HttpResponse:
    headers = {}
    if isinstance(error, KeyRefused):
        headers["www-authenticate"] = "Bearer"
    if isinstance(error, Unreachable):
        headers["retry-after"] = "1"
    if "allow" in error.facts:
        headers["allow"] = error.facts["allow"]
    body = msgspec.json.encode(error.problem()) + b"\n"
    return HttpResponse(error.http_status, body, "application/problem+json", headers)
