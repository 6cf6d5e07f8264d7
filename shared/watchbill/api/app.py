"""One HTTP request to one response: the route, the key, the operation."""

import logging
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, urlencode

from msgspec.structs import replace

from watchbill.api.decoding import from_body, from_query, query_fields
from watchbill.api.exchange import (
    PING_PATH,
    HttpRequest,
    HttpResponse,
    PageHandler,
    Relay,
    json_response,
    problem_response,
    require_method,
    require_size,
)
from watchbill.api.mcp_route import MCP_PATH, answer_mcp, require_mcp_request
from watchbill.fold.access import AccessKey
from watchbill.fold.errors import KeyRefused, NotFound, Unreachable, WatchbillError
from watchbill.operations.base import Function, Operation, Page
from watchbill.operations.catalog import BOARD_ELSEWHERE, BY_PATH
from watchbill.service.dispatch import Service
from watchbill.service.keys_cache import Authenticator

log = logging.getLogger(__name__)

# A POST to the bare URL of these functions does their main call, so one curl line works.
MAIN_CALLS = (Function.CLAIM, Function.RELEASE, Function.BEAT, Function.SWEEP)
# A stack's board makes these calls to other functions' hosts. A browser adds no key by itself, so
# another site gains nothing from being let in.
CROSS_ORIGIN = frozenset(operation.path for operation in BOARD_ELSEWHERE)
ANY_ORIGIN = {
    "access-control-allow-origin": "*",
    "access-control-allow-headers": "authorization, content-type",
    "access-control-max-age": "7200",
}
WITH_PAGES = (None, Function.STATUS, Function.ADMIN)

Caller = Callable[[Service, Operation[Any, Any], Any], Any]


class App:
    """Serves one function's operations or, with `function` None, all of them."""

    def __init__(
        self,
        service: Service,
        function: Function | None = None,
        urls: Mapping[Function, str] | None = None,
        authenticator: Authenticator | None = None,
    ) -> None:
        self.service = service
        self.function = function
        self.authenticator = authenticator or Authenticator(service.context)
        self.pages: dict[str, PageHandler] = {}
        if function in WITH_PAGES:
            # The other functions' cold starts do not wait for these to load.
            from watchbill.api.pages import pages

            self.pages = pages(service, self.authenticator, function, urls or {})

    def handle(
        self, request: HttpRequest, call: Caller = Service.call, relay: Relay | None = None
    ) -> HttpResponse:
        """`call` does the operation, once the key is admitted and the request read."""
        try:
            if request.is_ping:
                response = self._ping(request)
            elif request.path == MCP_PATH:
                require_mcp_request(request, self.function)
                response = answer_mcp(request, self.admit(request), relay or self.handle)
            elif self.needs_key(request):
                response = self._operate(request, call)
            elif page := self.pages.get(request.path):
                response = page(request)
            else:
                response = json_response({})
        except WatchbillError as error:
            response = problem_response(error)
        return _with_cors(request, response)

    def needs_key(self, request: HttpRequest) -> bool:
        preflight = request.method == "OPTIONS" and request.path in CROSS_ORIGIN
        return not preflight and request.path not in self.pages

    def screen(self, request: HttpRequest) -> HttpResponse | None:
        """The refusal that a call earns by its path, method or key. It needs no body."""
        try:
            if request.path == MCP_PATH:
                require_mcp_request(request, self.function)
            elif request.is_ping:
                self._route_ping(request)
            else:
                self._route(request)
            self.admit(request)
        except WatchbillError as error:
            return _with_cors(request, problem_response(error))
        return None

    def known_key(self, request: HttpRequest) -> AccessKey | None:
        """The request's key, if it has been seen before. This admits nobody and reads nothing."""
        try:
            return self.authenticator.last_seen(request.bearer)
        except KeyRefused:
            return None

    def has_good_key(self, request: HttpRequest) -> bool:
        """Whether its key was good when it was last read. This too admits nobody."""
        key = self.known_key(request)
        if key is None or key.revoked_at:
            return False
        return key.expires_at is None or self.service.context.clock() <= key.expires_at

    def known_path(self, request: HttpRequest) -> str | None:
        """A path that is not ours could be anything, a mistyped key included."""
        if request.is_ping:
            return PING_PATH
        ours = request.path in BY_PATH or request.path in self.pages or request.path == MCP_PATH
        return request.path if ours else None

    def _route_ping(self, request: HttpRequest) -> None:
        if self.function not in (None, Function.CLAIM):
            raise NotFound("pings go to the claim function's URL, as `watchbill ping-url` prints")
        require_method(request, "GET", "POST")

    def _ping(self, request: HttpRequest) -> HttpResponse:
        from watchbill.api.pings import answer_ping

        self._route_ping(request)
        return answer_ping(self.service.context, self.admit(request), request)

    def _route(self, request: HttpRequest) -> Operation[Any, Any]:
        bare = request.path == "/" and self.function in MAIN_CALLS
        operation = BY_PATH.get(f"/v1/{self.function}" if bare else request.path)
        if operation is None:
            raise NotFound("no such path; the status URL describes them all at /openapi.json")
        if self.function not in (None, operation.function):
            raise NotFound(
                f"{operation.path} is on the {operation.function} function's URL, and this is the "
                f"{self.function} function; the status URL lists them at /v1/endpoints"
            )
        require_method(request, operation.method)
        return operation

    def _operate(self, request: HttpRequest, call: Caller) -> HttpResponse:
        operation = self._route(request)
        require_size(len(request.body))
        key = self.admit(request)
        if operation.method == "GET":
            asked = from_query(operation, request.query)
        else:
            asked = from_body(operation, request.body)
        reply = call(self.service.with_key(key), operation, asked)
        if not isinstance(reply, Page):
            return json_response(reply)
        if reply.cursor is None:
            return json_response(reply.rows)
        query = urlencode(
            query_fields(request.query) | {"cursor": [reply.cursor]}, True, quote_via=quote
        )
        link = f'<{request.prefix}{operation.path}?{query}>; rel="next"'
        return json_response(reply.rows, {"link": link})

    def admit(self, request: HttpRequest) -> AccessKey:
        try:
            return self.authenticator.admit(request.bearer)
        except Unreachable as error:
            # The cause names the table or file, and the caller may be anyone.
            log.error("cannot check a key: %s", error)
            raise Unreachable("the service cannot reach its store; its log says why") from None


def _with_cors(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    if request.path not in CROSS_ORIGIN:
        return response
    return replace(response, extra_headers={**response.extra_headers, **ANY_ORIGIN})
