"""The reads that only the board needs."""

from datetime import datetime

from watchbill.fold.access import Scope
from watchbill.fold.alerts.health import Finding
from watchbill.fold.errors import BadInput
from watchbill.fold.roles.events import Event
from watchbill.fold.roles.question import QuestionStatus
from watchbill.fold.roles.role import Status
from watchbill.fold.roles.status import RoleStatus
from watchbill.operations.base import Reply, Request
from watchbill.operations.inbox import InboxMessage

MOST_EVENTS = 500
STATUS_WORDS = {status: status.lower() for status in Status}


class Viewer(Reply, frozen=True, kw_only=True):
    team: str
    scope: Scope
    # The key's name, which the board offers as that of whoever acts.
    name: str | None = None
    # If there are any, the key sees only the roles that match one.
    role_patterns: tuple[str, ...] = ()
    # The paths, after /v1/, of the board's actions that the key's scope allows.
    actions: tuple[str, ...] = ()
    # Commands that give an empty team its first role and its first agent.
    first_role: str = ""
    first_agent: str = ""


class Paging(Reply, frozen=True, kw_only=True):
    """Who was paged about one incident, who acknowledged it and who is next."""

    incident: str
    seen: str | None
    kind: str
    # As in `Trouble`.
    says: tuple[str, ...]
    acknowledged_by: str | None
    may_ack: bool
    # Set if the caller's key may acknowledge only as someone who was paged.
    ack_as: str | None = None


class OpenQuestion(QuestionStatus, frozen=True, kw_only=True):
    # Why the caller's key may not answer, if it may not.
    refusal: str | None = None
    # Set if the key may answer only under this name.
    answer_as: str | None = None


class Trouble(Reply, frozen=True, kw_only=True):
    """One thing that is wrong or that waits for a person, in the words to show."""

    word: str
    # A class in the board's style sheet, which gives the word its colour and shape.
    look: str
    role: str | None = None
    # Each has the service's words and users' text by turns, so the page can keep them apart.
    says: tuple[str, ...]
    hint: tuple[str, ...] = ()
    paging: Paging | None = None
    question: OpenQuestion | None = None


class Claimant(Reply, frozen=True, kw_only=True):
    """An agent with a fresh lease. `identity` matches that of its row in the roster."""

    agent: str
    identity: str
    holds: bool


class RoleRow(RoleStatus, frozen=True, kw_only=True):
    word: str = "unknown"
    look: str = "unknown"
    # The board sorts by this, lowest first, and then by name.
    rank: int = 0
    time_left: str = ""
    claimants: tuple[Claimant, ...] = ()
    # In a few words, if the role is a pool with a maximum or a minimum.
    seats: str | None = None
    trouble: tuple[Trouble, ...] = ()
    # What waits for a person, although nothing is wrong yet.
    requests: tuple[Trouble, ...] = ()
    paging: tuple[Paging, ...] = ()
    # Whether it or its team is parked, and why it raises no alerts just now, if it does not.
    parked: bool = False
    quiet: str | None = None
    # The end of that park. Its hours may keep it quiet for longer.
    parked_until: datetime | None = None
    last_holder: str | None = None
    # How the last tenure ended, in a few words.
    ended: str | None = None
    # A timeline with the same two counts is still current.
    events: int | None = None
    unstored_events: int | None = None


class Alerting(Reply, frozen=True, kw_only=True):
    findings: tuple[Finding, ...]
    trouble: tuple[Trouble, ...] = ()
    # The function that answered may not read secrets, so /v1/board/secrets has the rest.
    secrets_unchecked: bool = False
    # Set while the team is parked.
    parked_until: datetime | None = None
    park_seen: str | None = None


class DetailRequest(Request, kw_only=True):
    team: str
    role: str
    events: int = 30

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.events <= MOST_EVENTS:
            raise BadInput(f"events is {self.events}; give a number from 1 to {MOST_EVENTS}")


class RoleDetail(Reply, frozen=True, kw_only=True):
    role: str
    # Null if the role has no document, or if a warning says that it cannot be read.
    duties: str | None = None
    checkpoint_ref: str | None = None
    # The start of the latest checkpoint.
    checkpoint: str | None = None
    # The oldest messages that are set aside and the oldest others, each with its text cut short.
    mail: tuple[InboxMessage, ...] = ()
    # The newest is first.
    events: list[Event]
    warnings: tuple[str, ...]
    at: datetime
