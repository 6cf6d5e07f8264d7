"""`lease.messages()`: a loop in which each of a role's messages has a turn."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

from watchbill.client.renewal import BaseLease
from watchbill.client.requests import request_for
from watchbill.client.steps import Steps, call
from watchbill.client.taking import (
    done_and_take,
    fits_in_request,
    next_message,
    shortened,
    write,
)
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

    # Setting a misspelled `reply` must fail, or the message would be done with no reply.
    __slots__ = (
        "_lease",
        "_reply",
        "_run",
        "answers",
        "at",
        "attempt",
        "body",
        "is_open",
        "last_checkpoint",
        "last_failure",
        "name",
        "reply_to",
        "sender",
        "topic",
    )

    def __init__(
        self, lease: BaseLease, taken: TakeReply, run: Callable[[Steps[None]], Effect]
    ) -> None:
        self.name, self.body, self.attempt = taken.name, taken.body or "", taken.attempt
        self.sender, self.topic, self.at = taken.sender, taken.topic, taken.at
        self.reply_to, self.last_failure = taken.reply_to, taken.last_failure
        # The id of the question that it answers, which no sender can forge.
        self.answers = taken.answers
        # What an earlier attempt at this message last saved.
        self.last_checkpoint = taken.checkpoint
        self._reply: str | None = None
        self.is_open = True
        self._lease, self._run = lease, run

    @property
    def reply(self) -> str | None:
        """What the sender gets when the message is done."""
        return self._reply

    @reply.setter
    def reply(self, text: str | None) -> None:
        # A reply that cannot be sent must fail in the turn that made it.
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
        if not self.is_open:
            raise BadInput(f"{self.name} is done, failed or given back already")
        yield from self._send(operation, name=self.name, **fields)
        self.is_open = False
        self._lease.turns.discard(self)

    def _send(self, operation: Operation[Any, Any], **fields: object) -> Steps[None]:
        yield from write(self._lease, operation, **fields)
        self._lease.progress()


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
        closed: threading.Event | None = None,
    ) -> None:
        self._closed = closed or threading.Event()
        self._lease, self._idle_seconds, self._run = lease, idle_seconds, run
        self._message: Message[Effect] | None = None

    def close(self) -> None:
        """Take no more. It also ends any `for` over this loop."""
        self._closed.set()
        self._leave_turn()

    def _leave_turn(self) -> None:
        message, self._message = self._message, None
        if message:
            self._lease.turns.discard(message)
            if message.is_open:
                self._lease.left_messages.append(message)

    def __del__(self) -> None:
        self._leave_turn()

    def _afresh(self) -> Self:
        """Each `for` has a loop of its own, which is dropped as soon as that `for` is left."""
        self._leave_turn()
        return type(self)(self._lease, self._idle_seconds, self._run, self._closed)

    def _next(self) -> Steps[Message[Effect] | None]:
        lease, last, taken = self._lease, self._message, None
        try:
            if self._closed.is_set():
                return None
            lease.turns.discard(last)
            if last and last.is_open and lease.held:
                taken = yield from self._finish(last)
        finally:
            self._leave_turn()
        taken = taken or (yield from next_message(lease, self._idle_seconds))
        if (loss := lease.loss) and not lease.given_up:
            raise loss
        if taken:
            self._message = Message(lease, taken, self._run)
            lease.turns.add(self._message)
        return self._message

    def _finish(self, last: Message[Effect]) -> Steps[TakeReply | None]:
        lease, done = self._lease, Finished(name=last.name, reply=last.reply)
        try:
            taken = yield from done_and_take(lease, done, self._idle_seconds)
        except (GeneratorExit, WatchbillError):
            raise
        except BaseException:
            # The work is done, so an interrupt or a cancellation must not lose its result.
            request = request_for(DONE, **lease.tenure_fields, name=done.name, reply=done.reply)
            with suppress(WatchbillError):
                yield from call(DONE, request, limit=CLEAN_UP_SECONDS, final=True)
                last.is_open = False
            raise
        last.is_open = False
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
