"""What `Client` and `AsyncClient` share, and how one method is made to serve both."""

import math
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from functools import update_wrapper
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypeVar,
    get_args,
    overload,
)

from msgspec.structs import replace

from watchbill.client import settings
from watchbill.client.deadlines import BEAT_SECONDS, now
from watchbill.client.requests import Duration, request_for, seconds
from watchbill.client.sessions import LeaseRequestT, Sessions, Tenure
from watchbill.client.steps import Result, Steps, call
from watchbill.fold.errors import BadInput, WatchbillError
from watchbill.fold.roles.question import QuestionStatus
from watchbill.operations.base import Backend, Operation, Page, PagedRequestT, ReplyT, RequestT, Row
from watchbill.operations.inbox import Sent
from watchbill.operations.leases import ClaimReply

Arguments = ParamSpec("Arguments")
ClientT = TypeVar("ClientT", bound=type)
Rule = Callable[..., Steps[Any]]


class method(Generic[Arguments, Result]):
    """Marks steps that `driven_by` turns into a plain method of each client."""

    def __init__(self, rule: Callable[Concatenate[Any, Arguments], Steps[Result]]) -> None:
        self.rule = rule
        # A client's method has this signature, but returns the generator's result.
        rule.__annotations__["return"] = get_args(rule.__annotations__["return"])[-1]

    if TYPE_CHECKING:
        # A client that is used with `with` blocks, and one that is used with `async with` awaits.
        @overload
        def __get__(
            self, client: AbstractContextManager[Any], owner: type
        ) -> Callable[Arguments, Result]: ...
        @overload
        def __get__(
            self, client: AbstractAsyncContextManager[Any], owner: type
        ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...
        @overload
        def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
        def __get__(self, client: object, owner: type) -> Any: ...


def driven_by(drive: Callable[[Rule], Callable[..., Any]]) -> Callable[[ClientT], ClientT]:
    """The methods become real functions, so that `help`, `inspect` and mocks see them as such."""

    def bind(client: ClientT) -> ClientT:
        for name in dir(client):
            if isinstance(marked := getattr(client, name), method):
                setattr(client, name, update_wrapper(drive(marked.rule), marked.rule))
        return client

    return bind


def time_limit(timeout: Duration | None) -> float:
    return math.inf if timeout is None else seconds("timeout", timeout)


class BaseClient:
    _last_beat: tuple[object, float] = (None, 0.0)

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        agent: str | None = None,
        session: str | None = None,
        backend: Backend | None = None,
    ) -> None:
        if backend is None:
            if not (url and key):
                raise BadInput("url or key is missing; give both, or use Client.from_env()")
            backend = settings.remote(url, key)
        elif url or key:
            raise BadInput("backend contradicts url and key; give one or the others")
        self.backend, self.agent, self.sessions = backend, settings.agent(agent), Sessions(session)

    @classmethod
    def from_env(cls, *, agent: str | None = None, session: str | None = None) -> Self:
        """On the backend that the `watchbill` command would use."""
        return cls(agent=agent, session=session, backend=settings.backend())

    def _call(self, operation: Operation[RequestT, ReplyT], /, **fields: object) -> Steps[ReplyT]:
        return self._send(operation, request_for(operation, **fields))

    def _send(self, operation: Operation[RequestT, ReplyT], request: RequestT) -> Steps[ReplyT]:
        return self._worded((yield from call(operation, request)))

    def _lease(self, team: str, role: str, token: int | None) -> dict[str, object]:
        who = {"agent": self.agent, "session": self.sessions.given}
        return {"team": team, "role": role, "token": token, **who}

    def _signed(
        self,
        operation: Operation[LeaseRequestT, Any],
        team: str,
        role: str,
        token: int | None,
        **fields: object,
    ) -> LeaseRequestT:
        """A request under this client's session and, within a hold, its fencing token."""
        lease = self._lease(team, role, token)
        return self.sessions.signed(request_for(operation, **lease, **fields))

    def _as_holder(
        self,
        operation: Operation[LeaseRequestT, ReplyT],
        team: str,
        role: str,
        token: int | None,
        **fields: object,
    ) -> Steps[ReplyT]:
        return self._send(operation, self._signed(operation, team, role, token, **fields))

    def _rows(
        self, operation: Operation[PagedRequestT, Page[Row]], /, **fields: object
    ) -> Steps[list[Row]]:
        """The rows of all pages. A page may be empty although more follow."""
        request, rows = request_for(operation, **fields), list[Row]()
        while True:
            page = yield from call(operation, request)
            rows += map(self._worded, page.rows)
            if page.cursor is None:
                return rows
            request = replace(request, cursor=page.cursor)

    @contextmanager
    def _holding(self, claim: ClaimReply) -> Iterator[None]:
        """Within this block, the client's own calls on the role act on this tenure."""
        tenure = Tenure.of(claim)
        self.sessions.remember(tenure.key, tenure.session)
        self.sessions.held[tenure.key] = tenure
        try:
            for warning in claim.warnings:
                self._log(warning)
            yield
        finally:
            if self.sessions.held.get(tenure.key) == tenure:
                del self.sessions.held[tenure.key]

    def _owes_beat(self, team: str, summary: str | None) -> bool:
        """Whether a hold must wait for its beat. Waiting each time would slow a looping worker."""
        said, at = self._last_beat
        if owed := said != (team, summary) or now() - at >= BEAT_SECONDS:
            self._last_beat = ((team, summary), now())
        return owed

    def _waiting(self, obstacle: WatchbillError) -> None:
        """Called with each refusal while a claim waits. The command prints it."""

    def _sent(self, sent: Sent) -> None:
        """Called before the wait for a message's reply. The command says what it waits for."""

    def _asked(self, question: QuestionStatus) -> None:
        """Called before the wait for a question's answer."""

    def _worded(self, reply: ReplyT) -> ReplyT:
        """Every reply passes through here, so that the command can reword its warnings."""
        return reply

    def _log(self, warning: object) -> None:
        import logging  # It is slow to load, and the command never logs.

        logging.getLogger("watchbill").warning("%s", warning)
