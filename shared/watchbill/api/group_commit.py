"""Answering requests, with one disk flush for all the heartbeats that arrive together."""

import asyncio
import logging
from functools import cached_property

from watchbill.api.app import App
from watchbill.api.exchange import problem_response
from watchbill.api.waiting_room import KEPT_REQUESTS, Answer, Call, WaitingRoom
from watchbill.fold.errors import WatchbillError
from watchbill.operations.catalog import BEAT, CLAIM, FINISH, RELEASE, WAIT
from watchbill.store.sqlite import SqliteStore

log = logging.getLogger(__name__)

# Short requests that call nothing but the store. They run on the event loop itself: on a thread,
# passing the interpreter lock to and fro costs more than the work.
GROUPED = frozenset(operation.path for operation in (CLAIM, RELEASE, FINISH, BEAT, WAIT))
# A group closes when the loop has turned this often with nothing new, which takes far less time
# than a flush and lets in the requests that are on their way.
QUIET_TURNS = 2
FULL_GROUP = 128


class GroupCommit:
    def __init__(self, app: App, kept_limit: int = KEPT_REQUESTS) -> None:
        self._app, self._kept_limit = app, kept_limit
        self._store = app.service.context.store
        self._group: list[Call] = []
        self._gathering = False
        self.usable = isinstance(self._store, SqliteStore)

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    @cached_property
    def _room(self) -> WaitingRoom:
        assert isinstance(self._store, SqliteStore)
        return WaitingRoom(self._app, self._store, self._start_group, self._kept_limit)

    def answer(self, call: Call) -> None:
        self._group.append(call)
        self._start_group()

    def abandon(self, call: Call) -> None:
        """The request gets no reply, and is kept no longer."""
        call.over = True
        self._room.drop(call)

    def close(self) -> None:
        """Answer the requests that are being kept, and keep no more."""
        if self.usable:
            self._room.close()

    def _start_group(self) -> None:
        if not self._gathering:
            self._gathering = True
            self._loop.call_soon(self._gather)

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
        assert isinstance(self._store, SqliteStore)
        self._gathering = False
        group, self._group, room = self._group, [], self._room
        answers = room.answers = []
        try:
            with self._store.transaction():
                room.settling = True
                try:
                    for call in group:
                        room.ask(call)
                    room.settle()
                finally:
                    room.settling = False
        except Exception as error:  # noqa: BLE001 - given to each request that it failed
            failed: Answer = problem_response(error) if isinstance(error, WatchbillError) else error
            answers = [(call, failed) for call in (*group, *dict(answers), *room.clear())]
        for call, outcome in answers:
            if not call.over:
                call.over = True
                try:
                    call.reply(outcome)
                except Exception:
                    # The rest of the group must still hear.
                    log.exception("a reply failed")
