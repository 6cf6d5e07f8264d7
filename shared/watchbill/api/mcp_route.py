"""What `/mcp` checks before the MCP SDK is loaded, which takes longer than all the rest does."""

from watchbill.api.exchange import HttpRequest, HttpResponse, Relay, require_method, require_size
from watchbill.fold.access import AccessKey, Scope, require_scope
from watchbill.fold.errors import Forbidden, NotFound
from watchbill.lazy import load
from watchbill.operations.base import Function

MCP_PATH = "/mcp"


def require_mcp_request(request: HttpRequest, function: Function | None) -> None:
    if function not in (None, Function.MCP):
        raise NotFound(
            f"{MCP_PATH} is on the mcp function's URL, and this is the {function} function; the "
            "status URL lists them at /v1/endpoints"
        )
    # A page that rebinds its own name to this server passes this check, but has no key.
    if request.headers.get("origin", request.origin).lower() != request.origin.lower():
        raise Forbidden(f"{MCP_PATH} answers no page of another origin; call it from a program")
    # A GET would ask for a stream, and this server has none.
    require_method(request, "POST")


def answer_mcp(request: HttpRequest, key: AccessKey, relay: Relay) -> HttpResponse:
    require_size(len(request.body))
    require_scope(key, Scope.READ, MCP_PATH)
    try:
        respond = load("mcp.remote:respond")
    except ModuleNotFoundError as error:
        raise NotFound(f"{MCP_PATH} needs the mcp extra ({error}); run `make install`") from None
    response: HttpResponse = respond(request, key, relay)
    return response
