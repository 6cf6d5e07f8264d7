"""The long polls that `serve` keeps, filed by what they wait on, so a change wakes only its own."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from functools import partial
from itertools import compress
from typing import Any

from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest, HttpResponse
from watchbill.fold.access import AccessKey
from watchbill.fold.errors import Unreadable
from watchbill.fold.inbox import addressed_role, role_address
from watchbill.fold.roles.claims import Outcome
from watchbill.operations.base import Operation
from watchbill.operations.leases import ClaimReply
from watchbill.repository import layout
from watchbill.repository.holdings import roles_of
from watchbill.repository.layout import Partition
from watchbill.repository.records import load
from watchbill.repository.roles import open_role
from watchbill.service.dispatch import Service
from watchbill.service.pending import Pending, Review, mailbox, may_wait, seconds_until
from watchbill.store.protocol import Key

# A request past this many is answered at once, as on a stack, and its caller polls.
MOST_LONG_POLLS = 5_000


class _Ending(Enum):
    """Why a long poll must be answered now, even if not in its caller's favour."""

    TIME_UP = auto()
    WITHDRAWN = auto()


@dataclass(eq=False)
class Call:
    """One request, from its arrival to its answer."""

    request: HttpRequest
    hung_up: asyncio.Future[None]
    response: asyncio.Future[HttpResponse]


@dataclass
class _LongPoll:
    pending: Pending
    key: AccessKey
    # Closing this stops its timer, and stops listening for its caller to hang up.
    alarms: ExitStack = field(default_factory=ExitStack)
    ending: _Ending | None = None

    @property
    def subjects(self) -> tuple[Key, ...]:
        return *self.pending.subjects, layout.access_key(self.key.id)


@dataclass
class _Subject:
    """A role, mailbox, message or access key on which long polls depend."""

    polls: dict[Call, _LongPoll] = field(default_factory=dict)
    version: str | None = None
    timer: asyncio.TimerHandle | None = None
    timer_at: datetime | None = None


class _NotYetError(Exception):
    """Leaves the app without a response."""


class WaitingRoom:
    """`ask` and `settle` run on the event loop, inside a transaction, so no write slips between."""

    def __init__(self, app: App, wake: Callable[[], None], limit: int) -> None:
        """`wake` asks for a call of `settle`, and any thread may call it."""
        self._app, self._wake, self._limit = app, wake, limit
        self._ctx, self._store = app.service.context, app.service.context.store
        self._loop = asyncio.get_running_loop()
        self._polls: dict[Call, _LongPoll] = {}
        self._subjects: dict[Key, _Subject] = {}
        # How many polls wait for each kind of thing.
        self._polls_for: Counter[str] = Counter()
        # These keys have changed since the last `settle`. None stands for any key.
        self._changed: list[Key | None] = []
        # These answers wait for the transaction to be stored.
        self.answers: dict[Call, HttpResponse | Exception] = {}
        self._watching = ExitStack()
        self._watching.enter_context(self._store.watch(self._written))

    def ask(self, call: Call) -> None:
        """Answer the request, or keep it."""
        try:
            self.answers[call] = self._app.handle(call.request, partial(self._operate, call))
        except _NotYetError:
            return
        except Exception as error:  # noqa: BLE001 - It is given to the request that caused it.
            self.answers[call] = error
        self._drop(call)

    def settle(self) -> None:
        """Answer all that can be, given what has been written and the time."""
        while self._changed:
            changed = set(self._changed)
            self._changed.clear()
            keys = {key for key in changed if key}
            if None in changed:
                keys.update(self._outside_changes())
            # A notice does not change its role's record, and a taker may be waiting for it.
            keys.update(list(filter(None, map(_role_with_mail, keys))))
            # A revoked key is found before any of its requests is granted.
            for key in sorted(keys, key=lambda key: key.partition != layout.KEYS):
                for call in self._worth_asking(key):
                    self.ask(call)

    def close(self) -> None:
        """Have every long poll answered, and keep no more."""
        self._limit = 0
        for poll in self._polls.values():
            self._time_up(poll)
        self._watching.close()

    def clear(self) -> list[Call]:
        calls = list(self._polls)
        for call in calls:
            self._drop(call)
        return calls

    def _operate(
        self, call: Call, service: Service, operation: Operation[Any, Any], request: Any
    ) -> Any:
        if poll := self._polls.get(call):
            if call.hung_up.done() or poll.ending is _Ending.WITHDRAWN:
                return poll.pending.give_up(placed=poll.ending is not _Ending.WITHDRAWN)
            if (reply := poll.pending.ask(service)) is not None:
                return reply
            if poll.ending:
                return poll.pending.give_up()
        elif may_wait(request) and len(self._polls) < self._limit:
            pending = Pending(operation, request)
            if (reply := pending.ask(service)) is not None:
                return reply
            assert service.context.key
            self._keep(call, _LongPoll(pending, service.context.key))
        else:
            return self._call_once(service, operation, request)
        raise _NotYetError

    def _call_once(self, service: Service, operation: Operation[Any, Any], request: Any) -> Any:
        before = len(self._changed)
        reply = service.call(operation, request)
        wrote = len(self._changed) > before
        if wrote and isinstance(reply, ClaimReply) and reply.outcome is Outcome.REFRESHED:
            # A refresh frees nothing, so it matters only if the lease now ends sooner.
            key = self._changed[-1]
            subject = self._subjects.get(key) if key else None
            if subject and subject.timer_at and subject.timer_at <= reply.expires_at:
                self._changed.pop()
        return reply

    def _keep(self, call: Call, poll: _LongPoll) -> None:
        def hang_up(_: object) -> None:
            # A claim's place stays for its few seconds, in case the caller connects again.
            if call in self._polls:
                self.ask(call)
                self._wake()

        self._polls[call] = poll
        self._polls_for[poll.pending.question.until] += 1
        timer = self._loop.call_later(poll.pending.seconds, self._time_up, poll)
        poll.alarms.callback(timer.cancel)
        call.hung_up.add_done_callback(hang_up)
        poll.alarms.callback(call.hung_up.remove_done_callback, hang_up)
        for key in poll.subjects:
            if key not in self._subjects:
                self._subjects[key] = _Subject()
                self._changed.append(key)
            self._subjects[key].polls[call] = poll
        if poll.pending.question.until in ("granted", "taken"):
            # Its place may be the next that needs renewing, or a backoff the next thing to end.
            self._changed.append(poll.subjects[0])

    def _drop(self, call: Call) -> None:
        if poll := self._polls.pop(call, None):
            poll.alarms.close()
            self._polls_for[poll.pending.question.until] -= 1
            for key in poll.subjects:
                subject = self._subjects[key]
                del subject.polls[call]
                if (
                    subject.polls
                    and poll.pending.question.until == "taken"
                    and key == poll.subjects[0]
                ):
                    # Only the first taker is asked, and now that is another.
                    self._changed.append(key)
                if not subject.polls:
                    del self._subjects[key]
                    if subject.timer:
                        subject.timer.cancel()

    def _time_up(self, poll: _LongPoll) -> None:
        poll.ending = _Ending.TIME_UP
        self._note_change(poll.subjects[0])

    def _written(self, key: Key | None) -> None:
        """The store calls this on any thread, and holds its lock meanwhile."""
        if self._polls and (key is None or key in self._subjects or _mail_address(key)):
            self._note_change(key)

    def _note_change(self, key: Key | None) -> None:
        self._changed.append(key)
        self._wake()

    def _outside_changes(self) -> Iterator[Key]:
        """The subjects that another process has changed, and the mailboxes of holders that wait.

        A holder also gets its roles' mail, which is in other mailboxes than its own.
        """
        keys = list(self._subjects)
        for key, version in zip(keys, self._store.first_versions(keys), strict=True):
            if version != self._subjects[key].version:
                yield key
        takers = (each for each in self._polls.values() if each.pending.question.until == "taken")
        roles = {each.subjects[0] for each in takers}
        inboxes = [mailbox(layout.team_of(key), role_address(key.sort)) for key in roles]
        yield from compress(roles, self._store.first_versions(inboxes))
        mailboxes = [
            (layout.team_of(key), layout.parts(key)[0]) for key in keys if _is_mailbox(key)
        ]
        holdings = [layout.holding_key(team, member, "") for team, member in mailboxes]
        for (team, member), holds in zip(
            mailboxes, self._store.first_versions(holdings), strict=True
        ):
            for role in roles_of(self._ctx, team, member) if holds else ():
                yield layout.history_key(team, role, 0)

    def _worth_asking(self, key: Key) -> list[Call]:
        if subject := self._subjects.get(key):
            try:
                chosen = self._review(key, subject)
            except Unreadable:
                chosen = subject.polls
            return [call for call, poll in subject.polls.items() if poll.ending or call in chosen]
        address = self._polls_for["mail"] and _mail_address(key)
        return self._readers(layout.team_of(key), address) if address else []

    def _readers(self, team: str, address: str) -> list[Call]:
        """The long polls that mail to this address would answer."""
        members = [address]
        if name := addressed_role(address):
            if self._store.first_versions([mailbox(team, address)]) == [None]:
                return []
            with suppress(Unreadable):
                role = open_role(self._ctx, team, name).change.role
                members += [lease.agent for lease in role.mail_recipients]
        subjects = map(self._subjects.get, {mailbox(team, member) for member in members})
        return [call for subject in subjects if subject for call in subject.polls]

    def _review(self, key: Key, subject: _Subject) -> Collection[Call]:
        if layout.row_of(key.partition) is Partition.ROLE:
            return self._review_role(key, subject)
        [subject.version] = self._store.first_versions([key])
        if key.partition == layout.KEYS:
            self._app.authenticator.forget(key.sort)
            stored = load(self._store, key, AccessKey)
            return {call for call, poll in subject.polls.items() if poll.key != stored}
        # A mailbox is awaited until it has a message, and a message until it has gone.
        return subject.polls if bool(subject.version) == _is_mailbox(key) else ()

    def _review_role(self, key: Key, subject: _Subject) -> Collection[Call]:
        opened = open_role(self._ctx, layout.team_of(key), key.sort)
        subject.version = opened.item.version if opened.item else None
        questions = dict.fromkeys(poll.pending.question for poll in subject.polls.values())
        review = Review(self._ctx, opened, questions)
        review.keep_places()
        again_at = review.again_at
        if again_at and not (subject.timer_at and subject.timer_at <= again_at):
            if subject.timer:
                subject.timer.cancel()
            seconds = seconds_until(self._ctx, again_at)
            subject.timer = self._loop.call_later(seconds, self._look_again, key)
            subject.timer_at = again_at
        withdrawn, asked = set(review.withdrawn()), set(review.worth_asking())
        for poll in subject.polls.values():
            if poll.pending.question in withdrawn:
                poll.ending = _Ending.WITHDRAWN
        return {call for call, poll in subject.polls.items() if poll.pending.question in asked}

    def _look_again(self, key: Key) -> None:
        self._subjects[key].timer_at = None
        self._note_change(key)


def _is_mailbox(key: Key) -> bool:
    return layout.row_of(key.partition) is Partition.INBOX and not layout.parts(key)[-1]


def _role_with_mail(key: Key) -> Key | None:
    """The record of the role in whose inbox this key is."""
    if layout.row_of(key.partition) is not Partition.INBOX:
        return None
    name = addressed_role(layout.parts(key)[0])
    return layout.role_key(layout.team_of(key), name) if name else None


def _mail_address(key: Key) -> str | None:
    """The address whose mail, or whose readers, a write to this key may have changed.

    A role gets a new holder only with an event in its history, so a refresh changes neither.
    """
    kind = key.partition.partition("#")[0]
    if kind == Partition.HISTORY:
        return role_address(layout.parts(key)[0])
    return layout.parts(key)[0] if kind == Partition.INBOX else None
