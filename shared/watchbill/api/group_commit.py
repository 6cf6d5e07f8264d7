"""Answering requests, with one disk flush for all the heartbeats that arrive together."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest, HttpResponse, problem_response
from watchbill.api.waiting_room import MOST_LONG_POLLS, Call, WaitingRoom
from watchbill.fold.errors import WatchbillError
from watchbill.fold.names import EVERYONE
from watchbill.operations.catalog import (
    BEAT,
    CLAIM,
    COLLECT_REPLY,
    DONE,
    FINISH,
    RELEASE,
    RETURN,
    SEND,
    TAKE,
    WAIT,
)
from watchbill.store.protocol import LOCK_SECONDS, Locked

# These requests are short and call nothing but the store, so they run on the event loop itself.
# On a thread, passing the interpreter lock to and fro would cost more than the work.
_MAIL = (TAKE, DONE, RETURN, COLLECT_REPLY)
GROUPED = frozenset(each.path for each in (CLAIM, RELEASE, FINISH, BEAT, WAIT, *_MAIL))
# A group closes when the loop has turned this often with nothing new, which takes far less time
# than a flush and lets in the requests that are on their way.
QUIET_TURNS = 2
FULL_GROUP = 128
# While another process has the write lock, the loop goes on with other work and asks this often.
RETRY_SECONDS = 0.002
# A read that has waited this long for the lock is answered without it, and so without a long poll.
READ_SECONDS = 0.5


class _Addressed(msgspec.Struct):
    to: str


def is_grouped(request: HttpRequest) -> bool:
    """A message is short work too, unless it is to everyone."""
    if request.path == SEND.path:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            return msgspec.json.decode(request.body, type=_Addressed).to.strip() != EVERYONE
    return request.path in GROUPED


class GroupCommit:
    def __init__(self, app: App, most_long_polls: int = MOST_LONG_POLLS) -> None:
        self._app, self._store = app, app.service.context.store
        self._loop = asyncio.get_running_loop()
        self._group: list[Call] = []
        self._commit_is_coming = False
        self._locked_since: float | None = None
        self._room = WaitingRoom(app, self._ask_for_commit, most_long_polls)

    async def answer(self, request: HttpRequest, hung_up: asyncio.Future[None]) -> HttpResponse:
        call = Call(request, hung_up, self._loop.create_future())
        self._group.append(call)
        self._ask_for_commit()
        return await call.response

    def close(self) -> None:
        """Answer the long polls, and keep no more."""
        self._room.close()

    def _ask_for_commit(self) -> None:
        """Any thread may call this."""
        if not self._commit_is_coming:
            self._commit_is_coming = True
            self._loop.call_soon_threadsafe(self._gather)

    def _gather(self, seen: int = 0, quiet: int = 0) -> None:
        size = len(self._group)
        quiet = 0 if size > seen else quiet + 1
        if quiet < QUIET_TURNS and 0 < size < FULL_GROUP:
            self._loop.call_soon(self._gather, size, quiet)
        else:
            self._commit()

    def _commit(self) -> None:
        """Nobody is answered until all is on disk, and if that fails, everybody is told so.

        The grant that a release makes possible is in the same flush as the release.
        """
        group, self._group, room = self._group, [], self._room
        try:
            with self._store.transaction(wait=False):
                self._locked_since = None
                for call in group:
                    room.ask(call)
                room.settle()
                # This is inside the transaction, so that no other thread's write goes unnoticed.
                self._commit_is_coming = False
        except Locked as error:
            self._wait_for_lock(group, error)
        except Exception as error:  # noqa: BLE001 - It is given to each request that it failed.
            self._commit_is_coming, self._locked_since = False, None
            failed = problem_response(error) if isinstance(error, WatchbillError) else error
            room.answers = dict.fromkeys((*group, *room.answers, *room.clear()), failed)
        answers, room.answers = room.answers, {}
        _deliver(answers)

    def _wait_for_lock(self, group: list[Call], error: Locked) -> None:
        """Once the lock has been kept for too long, writes are refused as they come."""
        now = self._loop.time()
        self._locked_since = self._locked_since or now
        waited = now - self._locked_since
        stuck = waited > LOCK_SECONDS
        self._loop.call_later(READ_SECONDS / 5 if stuck else RETRY_SECONDS, self._commit)
        for call in (*group, *(self._room.clear() if stuck else ())):
            if call.request.method != "POST" and waited > READ_SECONDS:
                self._room.answers[call] = self._read(call.request)
            elif stuck:
                self._room.answers[call] = problem_response(error)
            else:
                self._group.append(call)

    def _read(self, request: HttpRequest) -> HttpResponse | Exception:
        try:
            return self._app.handle(request)
        except Exception as error:  # noqa: BLE001 - It is given to the request that caused it.
            return error


def _deliver(answers: Mapping[Call, HttpResponse | Exception]) -> None:
    for call, answer in answers.items():
        if call.response.done():
            continue
        if isinstance(answer, Exception):
            call.response.set_exception(answer)
        else:
            call.response.set_result(answer)
