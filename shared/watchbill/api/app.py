"""One HTTP request to one response: the route, the key, the operation."""

import logging
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, urlencode

from msgspec.structs import replace

from watchbill.api.decoding import from_body, from_query, query_fields
from watchbill.api.exchange import (
    HttpRequest,
    HttpResponse,
    json_response,
    problem_response,
    require_method,
)
from watchbill.fold.access import AccessKey
from watchbill.fold.errors import NotFound, TooLarge, Unreachable, WatchbillError
from watchbill.fold.limits import REQUEST_BYTES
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
    ) -> None:
        self.service = service
        self.function = function
        self.authenticator = Authenticator(service.context)
        # Anyone may GET these without a bearer key.
        self.pages: dict[str, Callable[[HttpRequest], HttpResponse]] = {}
        self._keyless: Callable[[HttpRequest], HttpResponse | None] = lambda _: None
        if function in WITH_PAGES:
            # The other functions' cold starts do not wait for these to load.
            from watchbill.api.pages import Pages

            pages = Pages(self, urls or {})
            self.pages, self._keyless = pages.by_path, pages.answer

    def handle(self, request: HttpRequest, call: Caller = Service.call) -> HttpResponse:
        """`call` does the operation, once the key is admitted and the request read."""
        if request.method == "HEAD":
            # The server that carries the response leaves its body out.
            request = replace(request, method="GET")
        if request.path not in CROSS_ORIGIN:
            return self._answer(request, call)
        response = json_response({}) if request.method == "OPTIONS" else self._answer(request, call)
        return replace(response, extra_headers={**response.extra_headers, **ANY_ORIGIN})

    def _answer(self, request: HttpRequest, call: Caller) -> HttpResponse:
        try:
            return self._keyless(request) or self._operate(self.route(request), request, call)
        except WatchbillError as error:
            return problem_response(error)

    def route(self, request: HttpRequest) -> Operation[Any, Any]:
        bare = request.path == "/" and self.function in MAIN_CALLS
        operation = BY_PATH.get(f"/v1/{self.function}" if bare else request.path)
        if operation is None:
            raise NotFound("no such path; the status URL describes them all at /openapi.json")
        if self.function not in (None, operation.function):
            raise NotFound(
                f"{operation.path} is on the {operation.function} function's URL, and this is the "
                f"{self.function} function; the status URL lists them at /v1/endpoints"
            )
        return operation

    def _operate(
        self, operation: Operation[Any, Any], request: HttpRequest, call: Caller
    ) -> HttpResponse:
        require_method(request, operation.method)
        if len(request.body) > REQUEST_BYTES:
            raise TooLarge(f"the request is over the limit of {REQUEST_BYTES:,} bytes; send less")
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
