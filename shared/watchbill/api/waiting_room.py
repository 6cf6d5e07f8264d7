"""The requests that `serve` keeps, filed by what they wait on, so a change wakes only its own."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import msgspec

from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest, HttpResponse
from watchbill.fold.access import AccessKey
from watchbill.fold.errors import Unreadable, WatchbillError
from watchbill.fold.inbox import addressed_role, role_address
from watchbill.fold.roles.claims import Outcome
from watchbill.operations.base import Operation
from watchbill.operations.leases import ClaimReply
from watchbill.repository import layout
from watchbill.repository.layout import Partition
from watchbill.repository.records import load
from watchbill.repository.roles import open_role
from watchbill.service.dispatch import Service
from watchbill.service.pending import Pending, Question, Review, may_wait
from watchbill.store.changes import PROMPT_POLL_SECONDS
from watchbill.store.protocol import Key
from watchbill.store.sqlite import SqliteStore

# A request past this many is answered at once, as on a stack, and its caller polls.
KEPT_REQUESTS = 5_000
# A lease is fresh up to and including its last instant, and timers are no finer than this.
JUST_AFTER_SECONDS = 0.002

Answer = HttpResponse | Exception


class Call(msgspec.Struct, eq=False):
    """One request, from its arrival to its answer."""

    request: HttpRequest
    reply: Callable[[Answer], None]
    # It has been answered, or its caller has gone.
    over: bool = False
    pending: Pending | None = None
    key: AccessKey | None = None
    subjects: tuple[Key, ...] = ()
    timer: asyncio.TimerHandle | None = None
    overdue: bool = False
    left: bool = False


class _NotYetError(Exception):
    """Leaves the app without a response."""


class _Subject:
    """A role, mailbox or access key on which requests depend."""

    def __init__(self) -> None:
        # The inner dictionaries are sets that keep their order.
        self.calls: dict[Question, dict[Call, None]] = {}
        self.version: str | None = None
        self.timer: asyncio.TimerHandle | None = None
        self.timer_at: datetime | None = None

    def asking(self, questions: Iterable[Question]) -> list[Call]:
        return [call for each in questions for call in self.calls.get(each, ())]


class WaitingRoom:
    """`ask` and `settle` run on the event loop, inside a transaction, so no write slips between."""

    def __init__(self, app: App, store: SqliteStore, wake: Callable[[], None], limit: int) -> None:
        """`wake` asks for a call of `settle`."""
        self._app, self._store, self._wake, self._limit = app, store, wake, limit
        self._ctx = app.service.context
        self._loop = asyncio.get_running_loop()
        self._kept: set[Call] = set()
        self._subjects: dict[Key, _Subject] = {}
        self._changed: list[Key] = []
        self._overdue: list[Call] = []
        # For each team, how many requests wait for mail.
        self._readers: dict[str, int] = {}
        # The team and name of each role whose mail or holders have changed.
        self._role_mail: set[tuple[str, str]] = set()
        self._outside_mark: object = None
        self._polling = False
        # The outcomes that wait for the transaction to be stored.
        self.answers: list[tuple[Call, Answer]] = []
        self.settling = False
        store.on_write = self._written

    def ask(self, call: Call) -> None:
        """Answer the request, or keep it."""
        if call.pending and call.over:
            return self.drop(call)
        outcome: Answer
        try:
            outcome = self._app.handle(call.request, partial(self._through, call))
        except _NotYetError:
            return self._keep(call)
        except Exception as error:  # noqa: BLE001 - given to the one request that caused it
            outcome = error
        if call.pending:
            self.drop(call)
        return self.answers.append((call, outcome))

    def settle(self) -> None:
        """Answer all that can be, given what has been written and the time."""
        if not self._kept:
            self._changed.clear()
            self._role_mail.clear()
        elif (mark := self._store.outside_mark()) != self._outside_mark:
            self._outside_mark = mark
            self._find_outside_changes()
        overdue, self._overdue = self._overdue, []
        self._changed.extend(key for call in overdue for key in call.subjects[:1])
        self._review_changed()
        for call in overdue:
            if call in self._kept:
                self.ask(call)
        self._review_changed()

    def close(self) -> None:
        """Have every request answered, and keep no more."""
        self._limit = 0
        for call in self._kept:
            self._time_up(call)

    def clear(self) -> list[Call]:
        calls = list(self._kept)
        for call in calls:
            self.drop(call)
        return calls

    def drop(self, call: Call) -> None:
        """A claim's place stays for its few seconds, in case the caller connects again."""
        if call not in self._kept:
            return
        assert call.pending and call.timer
        self._kept.remove(call)
        call.timer.cancel()
        self._count_reader(call.pending, -1)
        for key in call.subjects:
            subject = self._subjects[key]
            del subject.calls[call.pending.question][call]
            if not subject.calls[call.pending.question]:
                del subject.calls[call.pending.question]
            if not subject.calls:
                del self._subjects[key]
                if subject.timer:
                    subject.timer.cancel()

    def _through(
        self, call: Call, service: Service, operation: Operation[Any, Any], request: Any
    ) -> Any:
        if call.pending is None:
            if not may_wait(request) or len(self._kept) >= self._limit:
                return self._call(service, operation, request)
            call.pending, call.key = Pending(operation, request), service.context.key
        if call.left:
            return call.pending.give_up(placed=False)
        if (reply := call.pending.ask(service)) is not None:
            return reply
        if call.overdue:
            return call.pending.give_up()
        raise _NotYetError

    def _call(self, service: Service, operation: Operation[Any, Any], request: Any) -> Any:
        before = len(self._changed)
        reply = service.call(operation, request)
        wrote = len(self._changed) > before
        if wrote and isinstance(reply, ClaimReply) and reply.outcome is Outcome.REFRESHED:
            # A refresh frees nothing, so it matters only if the lease now ends sooner.
            subject = self._subjects.get(self._changed[-1])
            if subject and subject.timer_at and subject.timer_at <= reply.expires_at:
                self._changed.pop()
        return reply

    def _keep(self, call: Call) -> None:
        if call in self._kept or call.over:
            return
        assert call.pending and call.key
        self._kept.add(call)
        call.timer = self._loop.call_later(call.pending.seconds, self._time_up, call)
        call.subjects = call.pending.subject, layout.access_key(call.key.id)
        self._count_reader(call.pending, 1)
        for key in call.subjects:
            if key not in self._subjects:
                self._subjects[key] = _Subject()
                self._changed.append(key)
            self._subjects[key].calls.setdefault(call.pending.question, {})[call] = None
        if call.pending.question.until == "granted":
            # Its place may be the next that needs renewing.
            self._changed.append(call.subjects[0])
        if not self._polling:
            self._polling = True
            self._loop.call_later(PROMPT_POLL_SECONDS, self._poll)

    def _count_reader(self, pending: Pending, step: int) -> None:
        if pending.question.until == "mail":
            team = layout.team_of(pending.subject)
            if count := self._readers.get(team, 0) + step:
                self._readers[team] = count
            else:
                del self._readers[team]

    def _time_up(self, call: Call) -> None:
        call.overdue = True
        self._overdue.append(call)
        self._wake()

    def _poll(self) -> None:
        """SQLite does not tell one process of another's writes, so it is asked."""
        self._polling = bool(self._kept)
        if self._polling:
            self._loop.call_later(PROMPT_POLL_SECONDS, self._poll)
            with suppress(WatchbillError):
                if self._store.outside_mark() == self._outside_mark:
                    return
            self._wake()

    def _written(self, key: Key) -> None:
        """Any thread may call this, and it holds the store's lock when it does."""
        if key in self._subjects:
            self._changed.append(key)
        elif not (self._readers and self._mail_written(key)):
            return
        if not self.settling:
            self._loop.call_soon_threadsafe(self._wake)

    def _mail_written(self, key: Key) -> bool:
        """A role gets a new holder only with an event in its history, so refreshes cost nothing."""
        kind, _, team = key.partition.partition("#")
        if kind not in (Partition.INBOX, Partition.HISTORY) or team not in self._readers:
            return False
        name = layout.parts(key)[0]
        if kind == Partition.INBOX:
            self._changed.append(_mailbox(team, name))
        if role := (name if kind == Partition.HISTORY else addressed_role(name)):
            self._role_mail.add((team, role))
        return True

    def _find_outside_changes(self) -> None:
        keys = list(self._subjects)
        for key, version in zip(keys, self._store.first_versions(keys), strict=True):
            if version != self._subjects[key].version:
                self._changed.append(key)
        for team in self._readers:
            self._role_mail.update((team, role) for role in self._roles_with_mail(team))

    def _roles_with_mail(self, team: str) -> Iterator[str]:
        partition, after = Partition.INBOX.of(team), None
        while items := self._store.page(partition, role_address(""), after=after, limit=1).items:
            address = layout.parts(items[0].key)[0]
            if role := addressed_role(address):
                yield role
            # The last character there is, which skips the rest of this mailbox.
            after = address + layout.SEPARATOR + "\U0010ffff"

    def _review_changed(self) -> None:
        while self._changed or self._role_mail:
            while self._role_mail:
                self._wake_holders(*self._role_mail.pop())
            # A revoked key is found before any of its requests is granted.
            keys = sorted(set(self._changed), key=lambda key: key.partition != layout.KEYS)
            self._changed.clear()
            for key in keys:
                if subject := self._subjects.get(key):
                    for call in self._review(key, subject):
                        self.ask(call)

    def _review(self, key: Key, subject: _Subject) -> list[Call]:
        """The requests that are worth asking again."""
        [subject.version] = self._store.first_versions([key])
        with suppress(Unreadable):
            if key.partition == layout.KEYS:
                self._app.authenticator.forget(key.sort)
                stored = load(self._store, key, AccessKey)
                return [call for call in subject.asking(subject.calls) if call.key != stored]
            if key.partition.startswith(Partition.ROLE):
                return self._review_role(key, subject)
            if subject.version is None:
                return []
        return subject.asking(subject.calls)

    def _review_role(self, key: Key, subject: _Subject) -> list[Call]:
        role = open_role(self._ctx, layout.team_of(key), key.sort).change.role
        review = Review(role, subject.calls)
        review.keep_places(self._ctx)
        again_at = review.again_at
        if again_at and not (subject.timer_at and subject.timer_at <= again_at):
            if subject.timer:
                subject.timer.cancel()
            seconds = (again_at - self._ctx.clock()).total_seconds() + JUST_AFTER_SECONDS
            subject.timer = self._loop.call_later(max(seconds, 0), self._look_again, key)
            subject.timer_at = again_at
        left = subject.asking(review.left())
        for call in left:
            call.left = True
        return left + subject.asking(review.worth_asking())

    def _look_again(self, key: Key) -> None:
        self._subjects[key].timer_at = None
        self._changed.append(key)
        self._wake()

    def _wake_holders(self, team: str, role: str) -> None:
        if self._store.first_versions([_mailbox(team, role_address(role))]) == [None]:
            return
        with suppress(Unreadable):
            for lease in open_role(self._ctx, team, role).change.role.mail_recipients:
                if subject := self._subjects.get(_mailbox(team, lease.agent)):
                    for call in subject.asking(subject.calls):
                        self.ask(call)


def _mailbox(team: str, member: str) -> Key:
    return layout.message_key(Partition.INBOX, team, member, "")
