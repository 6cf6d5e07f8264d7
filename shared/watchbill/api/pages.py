"""What is served without a bearer key: the board, badges, alerts' links and the API's own map."""

import gzip
import hashlib
import re
import secrets
from collections.abc import Mapping
from functools import cache, lru_cache

from msgspec.structs import replace

from watchbill.api.ack_link import ACK_PATH, answer_link
from watchbill.api.badge import BADGE_PATH, badge
from watchbill.api.exchange import HttpRequest, HttpResponse, PageHandler, get_only, json_response
from watchbill.api.openapi import openapi
from watchbill.board.page import page
from watchbill.operations.base import Function
from watchbill.service.dispatch import Service
from watchbill.service.keys_cache import Authenticator

# Each function takes these methods at an alert's link.
LINK_METHODS = {None: ("GET", "POST"), Function.STATUS: ("GET",), Function.ADMIN: ("POST",)}
# `private` keeps a proxy from giving one reader's script nonce to another.
CACHING = {"cache-control": "private, max-age=300", "vary": "accept-encoding"}
_TAKES_GZIP = re.compile(r"(^|,)\s*gzip\s*(,|$|;\s*q=(1|0\.0*[1-9]))", re.IGNORECASE)


def pages(
    service: Service,
    authenticator: Authenticator,
    function: Function | None,
    urls: Mapping[Function, str],
) -> dict[str, PageHandler]:
    """One function's pages, by path."""
    has_board = function is not Function.ADMIN
    board_etag = cache(lambda: _etag(repr(page(urls, nonce="")).encode()))

    def link(request: HttpRequest) -> HttpResponse:
        methods = LINK_METHODS[function]
        return answer_link(service.context, request, methods, urls.get(Function.ADMIN), has_board)

    def board(request: HttpRequest) -> HttpResponse:
        html, headers = page(urls, secrets.token_urlsafe())
        response = HttpResponse(200, html, "text/html; charset=utf-8", headers)
        return _cacheable(request, board_etag(), response)

    def endpoints(request: HttpRequest) -> HttpResponse:
        own = request.origin + request.prefix
        return json_response({each: urls.get(each, own).rstrip("/") for each in Function})

    @lru_cache(maxsize=4)
    def description(prefix: str) -> tuple[str, HttpResponse]:
        """This server's own URL is relative, so it keeps the reader's scheme and host."""
        servers = {each: urls.get(each, prefix).rstrip("/") or "/" for each in Function}
        response = json_response(openapi(servers))
        return _etag(response.body), response

    if not has_board:
        return {ACK_PATH: link}
    return {
        ACK_PATH: link,
        BADGE_PATH: get_only(lambda request: badge(service, authenticator, request)),
        "/": get_only(board),
        "/v1/endpoints": get_only(endpoints),
        "/openapi.json": get_only(lambda asked: _cacheable(asked, *description(asked.prefix))),
    }


def _etag(content: bytes) -> str:
    """It is weak, since the encoding and the board's nonce differ between copies."""
    return f'W/"{hashlib.sha256(content).hexdigest()[:32]}"'


def _cacheable(request: HttpRequest, etag: str, response: HttpResponse) -> HttpResponse:
    """A 304 has no security policy, so a browser keeps the one that names its own copy's nonce."""
    headers = CACHING | {"etag": etag}
    if etag.removeprefix("W/") in request.if_none_match:
        return HttpResponse(304, b"", response.content_type, headers)
    response = replace(response, extra_headers={**response.extra_headers, **headers})
    if not _TAKES_GZIP.search(request.accept_encoding):
        return response
    encoded = {**response.extra_headers, "content-encoding": "gzip"}
    body = gzip.compress(response.body, compresslevel=6, mtime=0)
    return replace(response, body=body, extra_headers=encoded)
