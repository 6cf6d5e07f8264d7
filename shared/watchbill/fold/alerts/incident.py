"""An incident is one kind of trouble with a role, from its first alert until its recovery is sent.

An incident is always in one of four states, and only an event moves it to another.

    State          Event        Next state
    -------------  -----------  ---------------------------------------------------------
    any            Page         Paging, at the step that was paged
    Paging         Skip         Paging, past steps that reach nobody
    Paging         Restart      Due
    any open one   Acknowledge  Acknowledged
    any open one   Resolve      Recovering, which remembers the state before it
    Recovering     Relapse      the state before it

It opens as Due, and the sweep pages the maintainer at once. While it is Paging, the sweep pages the
chain a step at a time, and begins a new round after `repeat_after`. A new maintainer or the end of
a park restarts the chain. Once the trouble is resolved, the sweep sends a recovery to everyone who
heard, and drops the incident.

An acknowledgement belongs to the role. It makes the role's incidents Acknowledged, and those that
open while it lasts begin so. Their pages stop until it runs out, and the next then goes to the
maintainer. One that is taken back runs out at once. It ends early once the role is well.

Trouble that returns within an hour of a recovery opens a flapping incident. Such an incident stays
Recovering until the role has been well for an hour, and so it can relapse.

Any other event leaves the state as it is. While an incident is Recovering, an Acknowledge or a
Restart applies to the remembered state. `trouble.py` says when each event is due.
"""

from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from watchbill.fold.record import OpenEnum, Record

# Each question has an incident, whose stored kind is `question`, this mark and the question's id.
SUBJECT_MARK = ":"


class Acknowledgement(Record, frozen=True, kw_only=True):
    by: str
    at: datetime
    until: datetime
    note: str = ""
    # Made through an alert's link, so `by` is its holder's own word.
    by_link: bool = False


class PageSent(Record, frozen=True, kw_only=True):
    at: datetime
    to: tuple[str, ...]


class Due(Record, frozen=True, kw_only=True, tag="due"):
    """The maintainer is to be paged now."""


class Paging(Record, frozen=True, kw_only=True, tag="paging"):
    # The names of `escalate_to` that this round has paged or skipped. They are names and not a
    # count, as the chain may be edited meanwhile.
    passed: tuple[str, ...] = ()
    # When the trouble of a flapping incident came back, if nobody has been paged since.
    returned_at: datetime | None = None


class Acknowledged(Record, frozen=True, kw_only=True, tag="acknowledged"):
    """It stays so until its next page, even if the role's acknowledgement is over by then."""

    at: datetime
    # The news that the next sweep owes those who were paged.
    untold: Acknowledgement | None = None
    returned_at: datetime | None = None


Open = Due | Paging | Acknowledged


class Recovering(Record, frozen=True, kw_only=True, tag="recovering"):
    at: datetime
    # Who held the role when the trouble ended.
    by: str | None = None
    before: Open


State = Open | Recovering


class Page(NamedTuple):
    passed: tuple[str, ...]


class Skip(NamedTuple):
    passed: tuple[str, ...]


class Restart(NamedTuple):
    pass


class Acknowledge(NamedTuple):
    at: datetime
    untold: Acknowledgement | None = None


class Resolve(NamedTuple):
    at: datetime
    by: str | None


class Relapse(NamedTuple):
    at: datetime


IncidentEvent = Page | Skip | Restart | Acknowledge | Resolve | Relapse


def next_state(state: State, event: IncidentEvent) -> State:
    """The table at the top of this file."""
    match state, event:
        case _, Page(passed):
            return Paging(passed=passed)
        case Paging() as paging, Skip(passed):
            return replace(paging, passed=passed)
        case Paging(), Restart():
            return Due()
        case Acknowledged() as taken, Acknowledge(at, untold) if at == taken.at:
            # It is the same acknowledgement, so a relapse since then is still owed its page.
            return replace(taken, untold=untold)
        case Due() | Paging() | Acknowledged(), Acknowledge(at, untold):
            return Acknowledged(at=at, untold=untold)
        case (Due() | Paging() | Acknowledged()) as before, Resolve(at, by):
            return Recovering(at=at, by=by, before=before)
        case Recovering(before=before), Relapse(at):
            return before if isinstance(before, Due) else replace(before, returned_at=at)
        case Recovering(before=before) as recovering, Acknowledge() | Restart():
            return replace(recovering, before=next_state(before, event))
    return state


class IncidentFacts(Record, frozen=True, kw_only=True):
    """The fields that an incident has both in the store and in an export."""

    id: str
    since: datetime
    # Everyone who has heard of it.
    recipients: tuple[str, ...]
    # Those of them whose inboxes heard, apart from the daily notice of a vacancy.
    inboxes: tuple[str, ...] = ()
    # Those of them for whom no sink took the page.
    unreached: tuple[str, ...] = ()
    # Its only page started a replacement, so the sinks that are not narrowed have not heard of it.
    replacing: bool = False
    pages: int = 0
    paged_at: datetime | None = None
    # Its first pages and its latest, oldest first.
    page_log: tuple[PageSent, ...] = ()
    # Its first acknowledgement and, if there were more, its latest.
    acks: tuple[Acknowledgement, ...] = ()
    # How many of its acknowledgements have run out.
    acks_expired: int = 0
    # It came back soon after a recovery, so its end is told only once that has lasted.
    flapping: bool = False
    # It signs the links that acknowledge this incident.
    secret: str = ""


class Incident(IncidentFacts, frozen=True, kw_only=True):
    kind: str
    state: State
    # The role stopped being wanted, so its deliveries wait until a sweep resumes them.
    suppressed: bool = False
    # It came from a backup, and what sinks were told of it after that is lost.
    restored: bool = False

    def after(self, event: IncidentEvent) -> "Incident":
        return replace(self, state=next_state(self.state, event))

    @property
    def subject(self) -> str:
        return self.kind.partition(SUBJECT_MARK)[2]

    @property
    def opened_at(self) -> datetime:
        """Its first page. The first sign of its trouble may be far earlier."""
        return self.page_log[0].at if self.page_log else self.since

    @property
    def is_open(self) -> bool:
        return not isinstance(self.state, Recovering)

    @property
    def open_state(self) -> Open:
        """Its state, or the one that a relapse would bring back."""
        return self.state.before if isinstance(self.state, Recovering) else self.state

    @property
    def acknowledged(self) -> Acknowledged | None:
        return state if isinstance(state := self.open_state, Acknowledged) else None

    @property
    def untold_ack(self) -> Acknowledgement | None:
        return self.acknowledged.untold if self.acknowledged else None


class PastIncident(Record, frozen=True, kw_only=True):
    team: str
    role: str
    incident: Incident
    ended_at: datetime
    # How it ended, in words that follow "Role R".
    outcome: str


class Recovery(Record, frozen=True, kw_only=True):
    """When a role's last incident of one kind ended."""

    kind: str
    at: datetime


class IncidentState(OpenEnum):
    """The state as users see it."""

    OPEN = "open"
    ACKNOWLEDGED = "acknowledged"
    # The role is parked or outside its hours, or a longer SLA or worse trouble stops the pages.
    QUIET = "quiet"
    # The trouble is over, and the recovery has yet to be sent.
    RECOVERING = "recovering"
    RECOVERED = "recovered"


class Undelivered(msgspec.Struct, frozen=True, kw_only=True):
    """A sink that has not had a page of the incident."""

    sink: str
    given_up: bool
    # It is null until the sink has been tried.
    error: str | None

    def __str__(self) -> str:
        verb = "did not arrive" if self.given_up else "has not yet arrived"
        return f"{verb} at sink {self.sink}" + (f" ({self.error})" if self.error else "")


class IncidentStatus(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    team: str
    role: str
    kind: str
    # For the kind `question`, the id of the question.
    question: str | None = None
    state: IncidentState
    since: datetime
    flapping: bool
    paged: tuple[str, ...]
    # No sink would take the page for these, so they have it only in their inboxes.
    unreached: tuple[str, ...] = ()
    paged_at: datetime | None
    undelivered: tuple[Undelivered, ...] = ()
    ack: Acknowledgement | None
    # Who is paged next and when, if the trouble lasts. Null stands for the team's fallback.
    next: str | None
    next_at: datetime | None
    # Send this with an acknowledgement, or its taking back, to have it refused after a change.
    seen: str | None = None
    pages: int = 0
    page_log: tuple[PageSent, ...] = ()
    # Who took it first and last, even if that is over.
    first_ack: Acknowledgement | None = None
    last_ack: Acknowledgement | None = None
    # It counts from the first page, and `seconds_to_recover` from `since`.
    seconds_to_acknowledge: float | None = None
    seconds_to_recover: float | None = None
    # Once the trouble is over: when it ended, and how, in words that follow "Role R".
    ended_at: datetime | None = None
    outcome: str | None = None
    at: datetime

    @property
    def told(self) -> tuple[str, ...]:
        """Everyone whom its pages named, with a sink or without."""
        return self.paged + self.unreached
