"""`lease.messages()`: a loop in which each of a role's messages has a turn."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

from msgspec.structs import replace

from watchbill.client.renewal import BaseLease
from watchbill.client.requests import request_for
from watchbill.client.steps import Steps, call
from watchbill.client.taking import (
    done_and_take,
    fail_turns,
    fits_in_request,
    next_message,
    settle,
    shortened,
    write,
)
from watchbill.client.turns import Turn, TurnState
from watchbill.client.waiting import CLEAN_UP_SECONDS
from watchbill.fold.errors import BadInput, TooLarge, WatchbillError
from watchbill.fold.limits import REASON_BYTES
from watchbill.operations.base import Operation
from watchbill.operations.catalog import DONE, RETURN, SAVE_CHECKPOINT
from watchbill.operations.mail import Checkpoint, Finished, TakeReply

# What a message's methods return: nothing, or under asyncio something to await.
Effect = TypeVar("Effect")


def _field(name: str) -> Any:
    """A field of the taken message, which notes that it has been read."""

    def read(message: "Message[Any]") -> object:
        message.turn.note_read()
        return getattr(message._taken, name)

    return property(read)


class Message(Generic[Effect]):
    """A message that `lease.messages()` has taken. Under asyncio, await its methods."""

    # Setting a misspelled `reply` must fail, or the message would be done with no reply.
    __slots__ = ("_lease", "_reply", "_run", "_taken", "turn")

    name: str = _field("name")
    body: str = _field("body")
    sender: str | None = _field("sender")
    topic: str | None = _field("topic")
    at: datetime | None = _field("at")
    attempt: int = _field("attempt")
    reply_to: str | None = _field("reply_to")
    last_failure: str | None = _field("last_failure")
    # The id of the question that it answers, which no sender can forge.
    answers: str | None = _field("answers")
    # What an earlier attempt at this message last saved.
    last_checkpoint: Checkpoint | None = _field("checkpoint")

    def __init__(
        self,
        lease: BaseLease,
        taken: TakeReply,
        turn: Turn[Any],
        run: Callable[[Steps[None]], Effect],
    ) -> None:
        self._taken, self.turn = replace(taken, body=taken.body or ""), turn
        self._lease, self._run = lease, run
        self._reply: str | None = None

    @property
    def reply(self) -> str | None:
        """What the sender gets when the message is done."""
        return self._reply

    @reply.setter
    def reply(self, text: str | None) -> None:
        # A reply that cannot be sent must fail in the turn that made it.
        self._require_unsettled()
        fields = self._lease.tenure_fields
        request_for(DONE, **fields, name=self.name, reply=text)
        if text and not fits_in_request(text):
            raise TooLarge("reply has too many control characters for one request; shorten it")
        self._reply = text

    def done(self, reply: str | None = None) -> Effect:
        """Archive it and send the reply now, without waiting for its turn to end."""
        return self._run(self._close(DONE, reply=self.reply if reply is None else reply))

    def fail(self, reason: object = "") -> Effect:
        """Count a failed attempt. The message comes again after a pause, or is set aside."""
        text = shortened(str(reason), REASON_BYTES)
        return self._run(self._close(RETURN, failed=True, reason=text))

    def give_back(self) -> Effect:
        """Free it at once, with no failure counted. It keeps its place, so it may come next."""
        return self._run(self._close(RETURN))

    def checkpoint(self, text: str) -> Effect:
        """Save progress for whoever takes this message, or holds the role, next."""
        return self._run(self._send(SAVE_CHECKPOINT, text=text))

    def _close(self, operation: Operation[Any, Any], **fields: object) -> Steps[None]:
        self._require_unsettled()
        yield from self._send(operation, name=self.name, **fields)
        self.turn.state = TurnState.SETTLED

    def _require_unsettled(self) -> None:
        if self.turn.state is TurnState.SETTLED:
            raise BadInput(f"{self.name} is done, failed or given back already")

    def _send(self, operation: Operation[Any, Any], **fields: object) -> Steps[None]:
        self.turn.note_read()
        yield from write(self._lease, operation, **fields)
        self._lease.progress()


def fail_unfinished(lease: BaseLease) -> Steps[None]:
    """When a block ends well, each message that was read and has no result is a failed attempt.

    Otherwise a message that always raises would hold up the rest, if the block catches that.
    """
    with suppress(WatchbillError):
        if lease.held:
            yield from fail_turns(lease, [each for each in lease.turns.unsettled if each.readers])


class MessageLoop(Generic[Effect]):
    """A turn ends well when the next message is asked for, and is left if the loop is dropped.

    It is no generator, since a second `for` would resume one as if the turn that an exception cut
    short had ended well, and asyncio closes a dropped one only later.
    """

    def __init__(
        self,
        lease: BaseLease,
        idle_seconds: float,
        run: Callable[[Steps[Any]], Any],
        current_worker: Callable[[], object],
        closed: threading.Event | None = None,
    ) -> None:
        self._closed, self._current_worker = closed or threading.Event(), current_worker
        self._lease, self._idle_seconds, self._run = lease, idle_seconds, run
        self._message: Message[Effect] | None = None

    def close(self) -> None:
        """Take no more. It also ends any `for` over this loop."""
        self._closed.set()
        self._leave_turn()

    def _leave_turn(self) -> None:
        message, self._message = self._message, None
        if message:
            message.turn.leave()

    def __del__(self) -> None:
        self._leave_turn()

    def _afresh(self) -> Self:
        """Each `for` has a loop of its own, which is dropped as soon as that `for` is left."""
        self._leave_turn()
        lease, seconds = self._lease, self._idle_seconds
        return type(self)(lease, seconds, self._run, self._current_worker, self._closed)

    def _next(self) -> Steps[Message[Effect] | None]:
        lease, last, taken = self._lease, self._message, None
        try:
            if self._closed.is_set():
                return None
            if last and last.turn.state is TurnState.UNDER_WAY and lease.held:
                taken = yield from self._finish(last)
        finally:
            self._leave_turn()
        taken = taken or (yield from next_message(lease, self._idle_seconds))
        if (loss := lease.loss) and not lease.given_up:
            raise loss
        if taken and (turn := lease.turns.begin(taken.name, self._current_worker())):
            self._message = Message(lease, taken, turn, self._run)
        return self._message

    def _finish(self, last: Message[Effect]) -> Steps[TakeReply | None]:
        lease, turn, taken = self._lease, last.turn, None
        if last.reply is None and not turn.is_read_here:
            # `list` and a pool's `map` ask for every message before any work has run.
            raise BadInput(
                f"the loop asked for the next message without reading {turn.name}, so that is not "
                "done; do the work in the body of the `for`, and end it with `message.done()` if "
                "the body itself reads nothing of the message"
            )
        done = Finished(name=turn.name, reply=last.reply)
        try:
            if lease.turns.closed:
                yield from settle(lease, DONE, name=done.name, reply=done.reply)
            else:
                taken = yield from done_and_take(lease, done, self._idle_seconds)
        except (GeneratorExit, WatchbillError):
            raise
        except BaseException:
            # The work is done, so an interrupt or a cancellation must not lose its result.
            request = request_for(DONE, **lease.tenure_fields, name=done.name, reply=done.reply)
            with suppress(WatchbillError):
                yield from call(DONE, request, limit=CLEAN_UP_SECONDS, final=True)
                turn.state = TurnState.SETTLED
            raise
        turn.state = TurnState.SETTLED
        return taken


class Messages(MessageLoop[None]):
    def __iter__(self) -> Self:
        return self._afresh()

    def __next__(self) -> Message[None]:
        message: Message[None] | None = self._run(self._next())
        if message is None:
            raise StopIteration
        return message


class AsyncMessages(MessageLoop[Awaitable[None]]):
    def __aiter__(self) -> Self:
        return self._afresh()

    async def __anext__(self) -> Message[Awaitable[None]]:
        message: Message[Awaitable[None]] | None = await self._run(self._next())
        if message is None:
            raise StopAsyncIteration
        return message

    async def aclose(self) -> None:
        self.close()
