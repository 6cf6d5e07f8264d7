"""`lease.messages()`: a loop in which each of a role's messages has a turn."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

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
from watchbill.operations.mail import Finished, TakeReply

# What a message's methods return: nothing, or under asyncio something to await.
Effect = TypeVar("Effect")


class Message(Generic[Effect]):
    """A message that `lease.messages()` has taken. Under asyncio, await its methods."""

    # Setting a misspelled `reply` must fail in the turn that does it.
    __slots__ = (
        "_lease",
        "_reply",
        "_run",
        "answers",
        "at",
        "attempt",
        "body",
        "last_checkpoint",
        "last_failure",
        "name",
        "reply_to",
        "sender",
        "topic",
        "turn",
    )

    def __init__(
        self,
        lease: BaseLease,
        taken: TakeReply,
        turn: Turn[Any],
        run: Callable[[Steps[None]], Effect],
    ) -> None:
        self.name, self.body, self.attempt = taken.name, taken.body or "", taken.attempt
        self.sender, self.topic, self.at = taken.sender, taken.topic, taken.at
        self.reply_to, self.last_failure = taken.reply_to, taken.last_failure
        # The id of the question that it answers, which no sender can forge.
        self.answers = taken.answers
        # What an earlier attempt at this message last saved.
        self.last_checkpoint = taken.checkpoint
        self._reply: str | None = None
        self._lease, self.turn, self._run = lease, turn, run

    def __repr__(self) -> str:
        return f"<Message {self.name!r}, attempt {self.attempt}>"

    @property
    def reply(self) -> str | None:
        """Setting it has the message done with this reply, when its loop goes on."""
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
        yield from write(self._lease, operation, **fields)
        self._lease.progress()


def fail_unfinished(lease: BaseLease) -> Steps[None]:
    """When a block ends well, each message that has no result is a failed attempt.

    Otherwise a message that always raises would hold up the rest, if the block catches that.
    """
    with suppress(WatchbillError):
        if lease.held:
            yield from fail_turns(lease, lease.turns.unsettled)


class MessageLoop(Generic[Effect]):
    """Gives one message at a time, and each turn must say how it has gone.

    Asking for the next message proves nothing about the last: `list`, a pool's `map` and a loop
    that starts tasks all ask before the work has run.
    """

    def __init__(
        self,
        lease: BaseLease,
        idle_seconds: float,
        run: Callable[[Steps[Any]], Any],
        current_worker: Callable[[], object],
    ) -> None:
        self._lease, self._idle_seconds = lease, idle_seconds
        self._run, self._current_worker = run, current_worker
        self._message: Message[Effect] | None = None
        self._in_for = False

    def _leave_turn(self) -> None:
        message, self._message = self._message, None
        if message:
            message.turn.leave()

    def _for_one_loop(self) -> Self:
        """Each `for` has its own, which is dropped as soon as that `for` is left.

        A generator would not do, since asyncio closes a dropped one only later.
        """
        own = type(self)(self._lease, self._idle_seconds, self._run, self._current_worker)
        own._in_for = True
        return own

    def __del__(self) -> None:
        # After a bare `next`, the work on the message has yet to begin.
        if self._in_for:
            self._leave_turn()

    def _next(self) -> Steps[Message[Effect] | None]:
        lease, last, taken = self._lease, self._message, None
        try:
            if last and last.turn.state is TurnState.UNDER_WAY and lease.held:
                taken = yield from self._finish(last)
        finally:
            self._leave_turn()
        taken = taken or (yield from next_message(lease, self._idle_seconds))
        if (loss := lease.loss) and not lease.given_up:
            raise loss
        if taken and (turn := lease.turns.begin(taken.name, self._current_worker())):
            self._message = Message(lease, taken, turn, self._run)
        elif taken:
            # A handoff that is under way may yet fail, and the tenure would then keep the message.
            yield from settle(lease, RETURN, name=taken.name)
        return self._message

    def _finish(self, last: Message[Effect]) -> Steps[TakeReply | None]:
        lease, turn, taken = self._lease, last.turn, None
        if last.reply is None:
            raise BadInput(
                f"the loop went on without a result for {last.name}, so that is not done; when its "
                "work has run, call `message.done()`, or set `message.reply` to some text"
            )
        done = Finished(name=last.name, reply=last.reply)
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
        return self._for_one_loop()

    def __next__(self) -> Message[None]:
        message: Message[None] | None = self._run(self._next())
        if message is None:
            raise StopIteration
        return message


class AsyncMessages(MessageLoop[Awaitable[None]]):
    def __aiter__(self) -> Self:
        return self._for_one_loop()

    async def __anext__(self) -> Message[Awaitable[None]]:
        message: Message[Awaitable[None]] | None = await self._run(self._next())
        if message is None:
            raise StopAsyncIteration
        return message
