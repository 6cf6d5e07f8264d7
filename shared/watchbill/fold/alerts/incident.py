"""An incident: trouble with a role, from its first alert until everyone has heard of its end."""

from datetime import datetime

import msgspec

from watchbill.fold.record import OpenEnum, Record


class Acknowledgement(Record, frozen=True, kw_only=True):
    by: str
    at: datetime
    until: datetime
    note: str = ""
    # Made through an alert's link, so `by` is its holder's own word.
    by_link: bool = False
    # Whether the sweep has told those who heard of the incident.
    told: bool = False


class Incident(Record, frozen=True, kw_only=True):
    id: str
    since: datetime
    # Everyone who has heard of it.
    recipients: tuple[str, ...]
    kind: str = "vacant"
    # Those of them whose inboxes heard, apart from the daily notice of a vacancy.
    inboxes: tuple[str, ...] = ()
    pages: int = 0
    # The names of `escalate_to` that this round has paged or skipped. They are names and not a
    # count, as the chain may be edited meanwhile. At None it starts again with the maintainer.
    passed: tuple[str, ...] | None = None
    ack: Acknowledgement | None = None
    # How many of its acknowledgements have run out.
    acks_expired: int = 0
    # It came back soon after a recovery, so its end is told only once that has lasted.
    flapping: bool = False
    # When the trouble of a flapping incident came back, if nobody has been paged since.
    returned_at: datetime | None = None
    # It signs the links that acknowledge this incident.
    secret: str = ""
    paged_at: datetime | None = None
    # A park, or the end of active hours, holds back its deliveries until a sweep resumes them.
    parked: bool = False
    ended_at: datetime | None = None
    # Who held the role when it ended.
    ended_by: str | None = None


class Recovery(Record, frozen=True, kw_only=True):
    """When a role's last incident of one kind ended."""

    kind: str
    at: datetime


class IncidentState(OpenEnum):
    OPEN = "open"
    ACKNOWLEDGED = "acknowledged"
    # The role is parked, or outside its active hours.
    QUIET = "quiet"
    # The trouble is over, and the recovery has yet to be sent.
    RECOVERING = "recovering"


class IncidentStatus(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    team: str
    role: str
    kind: str
    state: IncidentState
    since: datetime
    flapping: bool
    paged: tuple[str, ...]
    paged_at: datetime | None
    ack: Acknowledgement | None
    # Who is paged next and when, if the trouble lasts. Null stands for the team's fallback.
    next: str | None
    next_at: datetime | None
    at: datetime
