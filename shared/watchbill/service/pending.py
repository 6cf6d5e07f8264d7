"""A long poll: a claim, take or wait that is kept until its caller can have what it asks."""

import time
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec.structs import replace

from watchbill.fold.errors import NoMail, NotGranted
from watchbill.fold.inbox import role_address
from watchbill.fold.names import identity
from watchbill.fold.roles import mail, queue
from watchbill.fold.roles.mailbox import SetAside
from watchbill.fold.roles.tenure import Granted, Holding, Waiting
from watchbill.operations.base import Operation
from watchbill.operations.leases import ClaimRequest
from watchbill.operations.mail import TakeRequest
from watchbill.operations.waiting import CollectRequest, WaitReply, WaitRequest
from watchbill.repository import layout, role_queue
from watchbill.repository.context import Context
from watchbill.repository.roles import OpenRole, change_role, open_role
from watchbill.service.dispatch import Service
from watchbill.service.waiting import is_met
from watchbill.store.changes import StoreChanges
from watchbill.store.protocol import Key

# Proxies commonly cut a request after 30 seconds.
LONGEST_SECONDS = 25.0
LONG_SECONDS = 10.0
# A lease is fresh up to and including its last instant, and timers are no finer than this.
JUST_AFTER_SECONDS = 0.002


LongPolled = ClaimRequest | CollectRequest | TakeRequest | WaitRequest


class Question(NamedTuple):
    """What a request waits for. Requests that ask the same of one role are judged once."""

    until: str
    token: int | None = None
    agent: str = ""
    session: str = ""
    # The message whose reply is awaited.
    name: str | None = None
    # Another copy of a take may get the message that is this one's too.
    request_id: str | None = None
    one_at_a_time: bool = False


def may_wait(request: object) -> bool:
    return isinstance(request, LongPolled) and bool(request.wait_seconds)


def mailbox(team: str, member: str) -> Key:
    """The key with which the keys of all its messages start."""
    return layout.message_key(layout.Partition.INBOX, team, member, "")


def seconds_until(ctx: Context, moment: datetime) -> float:
    """How long to sleep, so as to wake just after the moment."""
    return max((moment - ctx.clock()).total_seconds(), 0) + JUST_AFTER_SECONDS


class Pending:
    def __init__(self, operation: Operation[Any, Any], request: LongPolled) -> None:
        self.operation, self.request = operation, request
        self.seconds = min(request.wait_seconds or 0, LONGEST_SECONDS)
        if self.seconds >= LONG_SECONDS:
            # Long waits end on a whole second, since answering many at once costs much less.
            self.seconds -= (time.time() + self.seconds) % 1
        self._since = time.monotonic()
        self._unmet: NotGranted | NoMail | WaitReply | None = None
        if isinstance(request, ClaimRequest):
            session = request.session or request.request_id or ""
            self.question = Question("granted", None, identity(request.agent), session)
        elif isinstance(request, TakeRequest):
            taker = request.token, request.agent, request.session or ""
            self.question = Question(
                "taken", *taker, None, request.request_id, request.one_at_a_time
            )
        elif isinstance(request, CollectRequest):
            self.question = Question("reply", name=request.name)
        else:
            until = "mail" if request.until == "own_mail" else request.until
            self.question = Question(until, request.token, name=request.name)

    @property
    def subjects(self) -> tuple[Key, ...]:
        """The key of its role or its message, or the start of its mailbox, comes first."""
        request = self.request
        if isinstance(request, WaitRequest) and request.member is not None:
            return (mailbox(request.team, request.member),)
        role = layout.role_key(request.team, request.role or "")
        if (name := self.question.name) is None:
            return (role,)
        # A lapse can set the message aside without moving it, and only the role shows that.
        address = role_address(request.role or "")
        return layout.message_key(layout.Partition.INBOX, request.team, address, name), role

    def ask(self, service: Service) -> Any:
        """The reply, or None if the caller has yet to wait."""
        if self._unmet is not None:
            waited = time.monotonic() - self._since
            service = Service(replace(service.context, waited_seconds=waited))
        try:
            reply = service.call(self.operation, self.request)
        except (NotGranted, NoMail) as refusal:
            if "retry_after_seconds" not in refusal.facts:
                raise
            self._unmet = refusal.with_traceback(None)
            if isinstance(self.request, TakeRequest):
                self.request = replace(self.request, done=None)
            return None
        if isinstance(reply, WaitReply) and not reply.met:
            self._unmet = reply
            return None
        return reply

    def give_up(self, *, placed: bool = True) -> WaitReply:
        """Answer as the handler last did, and tell the caller to ask again at once."""
        assert self._unmet is not None
        if isinstance(self._unmet, WaitReply):
            return replace(self._unmet, retry_after_seconds=0)
        self._unmet.facts |= {"retry_after_seconds": 0} | ({} if placed else {"position": None})
        raise self._unmet


class Review:
    """What a role, as it now stands, means for the questions that wait on it."""

    def __init__(self, ctx: Context, opened: OpenRole, questions: Collection[Question]) -> None:
        """`questions` has the one that has waited longest first."""
        self._ctx, self._opened = ctx, opened
        role = self._role = opened.change.role
        line = {Question("granted", None, identity(w.agent), w.session): w for w in role.waiting}
        self._places = {each: place for each, place in line.items() if each in questions}
        self._others = [each for each in questions if each not in line]

    def worth_asking(self) -> Iterator[Question]:
        role = self._role
        if self._places:
            yield from self._with_turn()
        if takers := [each for each in self._others if each.until == "taken"]:
            yield from self._with_answer(takers)
        for each in self._others:
            if each.until == "granted":
                if not self._is_withdrawn(each):
                    yield each
            elif each.until == "reply":
                entry = role.mailbox.entry(each.name or "")
                if entry and isinstance(entry.state, SetAside):
                    yield each
            elif each.until != "taken" and (
                each.until == "answer"
                or role.unread_import
                or not role.exists
                or is_met(role, each.until, each.token)
            ):
                yield each

    def _with_turn(self) -> Iterator[Question]:
        role = self._role
        turns = set(map(id, queue.admitted(role, role.waiting)))
        # An offer is adopted, and a session's own lease refreshed, with no regard to the queue.
        leases = {identity(e.agent): e for e in role.granted if not role.awaited(e.agent)}
        for each, place in self._places.items():
            own = leases.get(each.agent)
            if id(place) in turns or role.unread_import or (own and own.open_to(each.session)):
                yield each

    def _with_answer(self, takers: list[Question]) -> Iterator[Question]:
        """Free mail is for the first. Its take changes the role, and so brings another review."""
        role, first = self._role, takers[0]
        # A take moves what has been set aside, which may make room to begin another message.
        to_move = any(isinstance(each.state, SetAside) for each in role.mailbox.begun)
        free = role_queue.free(self._ctx, self._opened)
        worth_trying = role.unread_import or to_move or any(free)
        holders = {identity(each.agent): each for each in role.holders}
        for each in takers:
            held = holders.get(identity(each.agent))
            if (
                (worth_trying and each is first)
                or not (held and _is_own(each, held))
                or mail.taken_already(role, held, each.request_id, each.one_at_a_time)
            ):
                yield each

    def withdrawn(self) -> list[Question]:
        return [each for each in self._others if self._is_withdrawn(each)]

    def _is_withdrawn(self, question: Question) -> bool:
        """A claim with neither a place nor an offer was withdrawn, and must not be made again."""
        if question.until != "granted" or question in self._places:
            return False
        own = self._role.lease_of(question.agent)
        return not (isinstance(own, Granted) and own.open_to(question.session))

    @property
    def places(self) -> Collection[Waiting]:
        return self._places.values()

    @property
    def renew_at(self) -> datetime | None:
        """It is a whole second, so that many roles' renewals share a flush."""
        if not self.places:
            return None
        due = min(each.until for each in self.places) - queue.RENEW_WITH
        return due.replace(microsecond=0) + timedelta(seconds=1)

    @property
    def again_at(self) -> datetime | None:
        """When to look again if nothing is written meanwhile."""
        role, now = self._role, self._opened.change.now
        times = self.renew_at, queue.next_change(role), mail.next_retry(role, now)
        return min(filter(None, times), default=None)

    def keep_places(self) -> None:
        ctx, role, places = self._ctx, self._role, self.places
        if (due := self.renew_at) and due <= ctx.clock():
            change_role(ctx, role.team, role.name, lambda it: queue.keep_places(it.change, places))


def _is_own(taker: Question, lease: Holding) -> bool:
    return lease.open_to(taker.session) if taker.token is None else taker.token == lease.token


def long_poll(service: Service, operation: Operation[Any, Any], request: Any) -> Any:
    """Answer as `serve` would, but in the caller's own thread and straight from a local store."""
    ctx, pending, changes = service.context, Pending(operation, request), StoreChanges()
    deadline = time.monotonic() + pending.seconds
    if (reply := pending.ask(service)) is not None:
        return reply
    with ctx.store.watch(changes.announce):
        while True:
            seen, seconds = changes.count, deadline - time.monotonic()
            worth_asking = True
            if pending.question.until != "mail":
                review = Review(ctx, open_role(ctx, request.team, request.role), [pending.question])
                if review.withdrawn():
                    return pending.give_up(placed=False)
                review.keep_places()
                # A message may leave the inbox with no change that its role shows.
                for_reply = pending.question.until == "reply"
                worth_asking = for_reply or seconds <= 0 or any(review.worth_asking())
                if again_at := review.again_at:
                    seconds = min(seconds, seconds_until(ctx, again_at))
            if worth_asking and (reply := pending.ask(service)) is not None:
                return reply
            if seconds <= 0:
                return pending.give_up()
            changes.wait(seen, seconds)
