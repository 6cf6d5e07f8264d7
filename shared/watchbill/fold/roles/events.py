"""A role's history: its events, and the revisions of its document."""

from datetime import datetime

import msgspec

from watchbill.fold.audit import Actor, FieldChange
from watchbill.fold.record import OpenEnum, Record
from watchbill.fold.roles.ending import Cause, Running
from watchbill.fold.roles.role import Status
from watchbill.fold.roles.schedule import Missed
from watchbill.fold.roles.tenure import Stopping


class EventKind(OpenEnum):
    DEFINED = "defined"
    IMPORTED = "imported"
    CLAIMED = "claimed"
    CONTESTED = "contested"
    TAKEN_OVER = "taken_over"
    HANDED_OFF = "handed_off"
    ADOPTED = "adopted"
    LAPSED = "lapsed"
    # A hold whose lease had lapsed has the role again, under the same token.
    RESUMED = "resumed"
    RELEASED = "released"
    EVICTED = "evicted"
    PARKED = "parked"
    UNPARKED = "unparked"
    ESCALATED = "escalated"
    DELETED = "deleted"
    # A hold has said that the work of a tenure which had already ended is over.
    STOPPED = "stopped"
    # The first message came to a role that is wanted only for its mail, or the last one left.
    MAIL = "mail"
    SET_ASIDE = "set_aside"
    # A time of the schedule has come.
    DUE = "due"
    # A ping that began or ended no tenure.
    PINGED = "pinged"
    ASKED = "asked"
    ANSWERED = "answered"
    WITHDRAWN = "withdrawn"
    PAGED = "paged"
    # A page was given up on, so one of its sinks never had it.
    UNDELIVERED = "undelivered"
    ACKNOWLEDGED = "acknowledged"
    # An acknowledgement was taken back.
    UNACKNOWLEDGED = "unacknowledged"
    RECOVERED = "recovered"


class Event(msgspec.Struct, frozen=True, kw_only=True):
    """One line of history. `was` and `status` are null while the role does not exist."""

    number: int
    at: datetime
    kind: EventKind
    was: Status | None
    status: Status | None
    agent: str | None = None
    token: int | None = None
    detail: str = ""
    # The lease that the event is about, as it stood then. A recovery has its incident's `since`.
    since: datetime | None = None
    refreshed_at: datetime | None = None
    refreshes: int | None = None
    summary: str = ""
    # A release or handoff whose caller gave the lease's token or session, and not only its id.
    proven: bool = False
    # Set if the event ended a tenure.
    cause: Cause | None = None
    exit_code: int | None = None
    # Set if only contenders made the status what it is: the status without them.
    counts_as: Status | None = None
    # For an event of an incident: its kind, who was told, and who acknowledged it.
    about: str | None = None
    told: tuple[str, ...] = ()
    by: str | None = None
    # For a change by an operator: who made it, and the old and new values.
    actor: Actor | None = None
    changes: tuple[FieldChange, ...] = ()
    # For the start of a run: the time that it answers, and whether that time's SLA had run out.
    scheduled_at: datetime | None = None
    late: bool = False
    # Earlier times that had no run. A run, a park or a new schedule closes that count.
    missed: Missed | None = None
    # The end of what a failed tenure printed, or the text of a `/log` ping.
    output: str = ""


class Events(Record, frozen=True, kw_only=True):
    """The events of one commit, stored together."""

    role: str
    events: tuple[Event, ...]
    # The work that could be running after them, which a repair must wait for.
    holds: tuple[Running, ...] = ()
    stopping: tuple[Stopping, ...] = ()


class Revision(Record, frozen=True, kw_only=True):
    """One version of a role's document, as written."""

    number: int
    at: datetime
    text: str
    # The stored format under which the text was read; see `RoleConfig.format`.
    format: int = 1
