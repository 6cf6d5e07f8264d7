"""What an operation is, and the checks that every request gets on both sides of the wire."""

import math
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cache, cached_property, lru_cache, partial
from typing import Any, Generic, Literal, Protocol, TypeVar, get_args, get_origin

import msgspec

from watchbill.fold.access import Scope
from watchbill.fold.errors import BadInput
from watchbill.fold.inbox import address, file_name
from watchbill.fold.limits import DOCUMENT_BYTES, NAME_BYTES, PATH_BYTES, SESSION_BYTES, bounded
from watchbill.fold.names import agent_name, plain_name, role_name, team_name


def _positive(field: str, number: float) -> float:
    if not 0 < number < math.inf:
        raise BadInput(f"{field} is {number}; give a positive number")
    return number


def _token(field: str, number: int) -> int:
    if not 0 <= number < 2**63:
        raise BadInput(f"{field} is out of range; give the number that the claim replied with")
    return number


Check = Callable[[str, Any], Any]


def _cached(check: Check) -> Check:
    """Cache a check, since every heartbeat has the same names. An overlong name is not cached."""
    cached = lru_cache(maxsize=4096)(check)
    return lambda field, text: (cached if len(text) <= NAME_BYTES else check)(field, text)


_CHECKS: dict[str, Check] = {
    "team": _cached(team_name),
    "role": _cached(role_name),
    "agent": _cached(agent_name),
    "sender": agent_name,
    "token": _token,
    "member": address,
    "name": file_name,
    "topic": plain_name,
    "path": partial(bounded, limit=PATH_BYTES),
    **dict.fromkeys(
        ("session", "request_id", "claim_id", "resumes", "question", "seen"),
        partial(bounded, limit=SESSION_BYTES),
    ),
    **dict.fromkeys(
        ("document", "text", "body", "note", "reply"), partial(bounded, limit=DOCUMENT_BYTES)
    ),
    "ttl_seconds": _positive,
    "every_seconds": _positive,
    "for_seconds": _positive,
    "wait_seconds": _positive,
    "awaited_seconds": _positive,
    "older_than_seconds": _positive,
}


@cache
def _checks_of(fields: tuple[str, ...]) -> list[tuple[str, Check]]:
    return [(field, _CHECKS[field]) for field in fields if field in _CHECKS]


class Request(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A field with a common name, such as `team`, is checked and normalised by that name."""

    def __post_init__(self) -> None:
        for field, check in _checks_of(self.__struct_fields__):
            if (value := getattr(self, field)) is not None:
                setattr(self, field, check(field, value))


class PagedRequest(Request, kw_only=True):
    # Where the last page ended, as its `Link` header or its reply gave it.
    cursor: str | None = None


class TeamRequest(Request, kw_only=True):
    team: str


class OwnTeamRequest(Request, kw_only=True):
    """Without a team it is about the key's team or, straight on the store, every team."""

    team: str | None = None


class TeamPageRequest(PagedRequest, kw_only=True):
    team: str


class TeamAtRequest(TeamPageRequest, kw_only=True):
    # A time, in ISO 8601, at which to judge what is stored. Default: now.
    at: str | None = None


class Reply(msgspec.Struct, frozen=True, kw_only=True):
    pass


RequestT = TypeVar("RequestT", bound=Request)
PagedRequestT = TypeVar("PagedRequestT", bound=PagedRequest)
ReplyT = TypeVar("ReplyT")
Row = TypeVar("Row")


class Page(msgspec.Struct, Generic[Row]):
    """Over HTTP the rows are the body, and the cursor is in a `Link` header."""

    rows: list[Row]
    cursor: str | None = None


class Function(StrEnum):
    """The Lambda functions. Each has its own URL and IAM policy."""

    CLAIM = "claim"
    RELEASE = "release"
    BEAT = "beat"
    STATUS = "status"
    ADMIN = "admin"
    SWEEP = "sweep"
    # It has no operation of its own: its tools call those of the others.
    MCP = "mcp"


class Operation(msgspec.Struct, Generic[RequestT, ReplyT], frozen=True, eq=False, dict=True):
    method: Literal["GET", "POST"]
    path: str
    function: Function
    # The least that a key needs. `fold.access` has the checks that depend on what is stored.
    scope: Scope
    # Named for `lazy.load`, so that a process imports only the handlers that it runs.
    handler: str
    # Gives the types of the request and the reply, which imports their modules.
    types: Callable[[], tuple[type[RequestT], type[ReplyT]]]
    summary: str
    # The request field naming the agent who acts, which a key's agent pattern must match.
    actor: str | None = None

    @cached_property
    def request(self) -> type[RequestT]:
        return self.types()[0]

    @cached_property
    def reply(self) -> type[ReplyT]:
        return self.types()[1]

    @property
    def name(self) -> str:
        return self.path.removeprefix("/v1/").replace("/", "_").replace("-", "_")

    @property
    def body_type(self) -> Any:
        """What an HTTP reply's body holds."""
        if self.paged:
            return list[get_args(self.reply)[0]]  # type: ignore[misc]
        return self.reply

    @property
    def paged(self) -> bool:
        return get_origin(self.reply) is Page


class Backend(Protocol):
    """The service itself, on SQLite or DynamoDB, or a URL that reaches it."""

    def call(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> ReplyT: ...


def all_rows(
    backend: Backend, operation: Operation[PagedRequestT, Page[Row]], request: PagedRequestT
) -> Iterator[Row]:
    """The rows of all pages. A page may be empty although more follow."""
    while True:
        page = backend.call(operation, request)
        yield from page.rows
        if page.cursor is None:
            return
        request = msgspec.structs.replace(request, cursor=page.cursor)
