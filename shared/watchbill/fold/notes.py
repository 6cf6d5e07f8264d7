"""Warnings and refusals as values, and the words for each.

A rule says what happened with a `Note`, and other code goes by its kind. Words are chosen only at
the edge, because the way out differs: a person at the command passes a flag, and a program or a
model sets a field.
"""

import shlex
from enum import Enum
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace


class Wording(NamedTuple):
    """`remedy` is for any caller, unless there is a `command_remedy` for users of the command.

    A remedy that starts with a capital is a sentence of its own.
    """

    sentence: str
    remedy: str = ""
    command_remedy: str = ""


class Note(msgspec.Struct, frozen=True):
    # The name of a `Remark` in lower case. A later service may send kinds that are new.
    kind: str
    facts: dict[str, str] = {}

    @property
    def remark(self) -> "Remark | None":
        return Remark.__members__.get(self.kind.upper())

    def text(self, *, command: bool = False) -> str:
        sentence, remedy, command_remedy = Remark[self.kind.upper()].value
        remedy = command_remedy if command and command_remedy else remedy
        joint = " " if sentence.endswith("?") else ". " if remedy[:1].isupper() else "; "
        facts = self.facts | {"agent_argument": shlex.quote(self.facts.get("agent", "ID"))}
        return joint.join(filter(None, (sentence, remedy))).format_map(facts)


class Remark(Enum):
    """Calling one with its facts makes a `Note`."""

    def __call__(self, **facts: object) -> Note:
        return Note(self.name.lower(), {name: str(fact) for name, fact in facts.items()})

    # A role and its document.
    NO_DOCUMENT = Wording(
        "role {role} has no document, so it counts as shared with a 24h SLA and never escalates",
        "define it to register it",
        "register it with `watchbill roles define`",
    )
    NO_SEAT_LIMIT = Wording(
        "role {role} has no seat limit, so there was no wait, and {holder} holds it too",
        "for one holder at a time, give it `policy: exclusive`",
    )
    NEAR_MATCHES = Wording("did you mean {roles}?")
    UNREADABLE = Wording("{cause}")
    DOCUMENT_FLAW = Wording("{flaw}")
    BLANK_KEY = Wording("{key} is blank, so it is {default}")
    IGNORED_KEY = Wording("{key} {typed} {problem}")
    OWN_MAINTAINER = Wording(
        "maintainer is the role itself, whose inbox nobody reads while it is vacant",
        "name someone who supervises it",
    )
    OWN_CHAIN = Wording(
        "escalate_to has {name}, the role itself, which nobody holds while it is vacant",
        "name someone who supervises it",
    )
    TOKENS_ENDED = Wording(
        "every token has ended; {holder} has a new one, and the role is {status}"
    )
    SLA_ENDED_LEASES = Wording("the shorter SLA has ended the lease of {agents}")
    NO_LONGER_PARKED = Wording("the role is no longer parked")
    STAYS_PARKED = Wording(
        "the role stays parked until {until}", "unpark it to end that", "`roles unpark` ends that"
    )
    NOTHING_TO_PARK = Wording(
        "role {role} in team/{team} has no document to hold a park",
        "check the name, or define the role",
        "check the name, or create it with `watchbill roles define`",
    )
    TIME_IN_THE_PAST = Wording(
        "at is in the past (it is now {now})",
        "give a later time, or read the role's history",
        "give a later time, or read the past with `watchbill roles history`",
    )

    FUTURE_WRITE = Wording(
        "role {role} was last written at {written}, which is in the future",
        "check this machine's clock and, if it is right, repair the role",
        "check this machine's clock and, if it is right, run `watchbill roles repair {arguments}`",
    )

    # Claims.
    NO_MUTEX = Wording(
        "role {role} in team/{team} has no document, so it would not keep a second caller out",
        "check the name, or define the role as exclusive",
        "check the name, or run `watchbill roles define --policy exclusive {arguments}`",
    )
    NO_MUTEX_NEAR = Wording(
        "role {role} in team/{team} has no document; did you mean {roles}?",
        "If not, define the role as exclusive",
        "If not, run `watchbill roles define --policy exclusive {arguments}`",
    )
    STILL_STOPPING = Wording(
        "not granted: the work of {agent} in {role} may still be running, until {until} at most",
        "claim again, or evict with force set if it is known to be gone",
        "claim again, or if it is gone run "
        "`watchbill roles evict --force --agent {agent_argument} {arguments}`",
    )
    RUNNING_ON = Wording(
        "the work of {agent} keeps a seat of {role}: its hold ran with no seat limit and has not "
        "reported since, so it may be running on",
        "if it is gone, evict it with force set",
        "if it is gone, run `watchbill roles evict --force --agent {agent_argument} {arguments}`",
    )
    CLAIM_SPENT = Wording("this claim of {role} was released already", "send a new request")
    NOT_TAKEN_UP = Wording("{agents} has not taken the role up, since its claim was refused")
    TAKEN = Wording("not granted: {agent} holds {role}, and refreshed it {idle} ago")
    FULL = Wording("not granted: all {seats} seats of {role} are taken")
    OTHERS_WAIT = Wording(
        "not granted: {agent} is ahead in the queue for {role}",
        "claim with wait_seconds to join it",
        "add --wait to join it",
    )
    CONTENDING = Wording(
        "not granted: {holder} holds the exclusive role {role}. The claim of {agent} is "
        "recorded too, so the role reads CONTESTED",
        "release it to withdraw",
        "withdraw with `watchbill roles release`",
    )
    TAKEOVER = Wording(
        "takeover: another session claimed {role} as {agent} {idle} ago, and its token has now "
        "ended"
    )
    DISPLACED = Wording(
        "WARNING: nonce mismatch on {role}: another session claimed it as {agent} {idle} ago, "
        "which looks like same-id double-acting",
        "Stop acting in the role, or claim with takeover set to take it back",
        "Stop acting in the role, or claim with --takeover to take it back",
    )
    HOST_AGENT = Wording(
        "agent {agent} is shared by a whole host, so it cannot hold the exclusive role {role}",
        "give an agent id of your own",
        "pass --agent or set WATCHBILL_AGENT",
    )
    TTL_PAST_SLA = Wording("the lease lasts {sla}, since no TTL can pass the SLA of {role}")
    TTL_OF_ANOTHER_SESSION = Wording(
        "the ttl is ignored, because only the session that holds a lease can shorten it"
    )
    TTL_UNDER_HOLD = Wording(
        "the ttl is ignored, because a hold keeps {role} and sets its lease's length"
    )
    NO_BRIEFING = Wording("no briefing: {cause}")
    LEASE_UPLOADED = Wording(
        "a lease cannot be uploaded, since only a claim can grant one",
        "claim the role instead",
        "run `watchbill roles claim {team} {role} --agent ID`",
    )

    # Messages.
    NO_MESSAGE = Wording(
        "no message {name} for {member}",
        "list the inbox for their names",
        "`inbox list` names them",
    )
    NOTICE_UNANSWERED = Wording("the reply was not sent, since the message is a notice")
    DONE_BEFORE = Wording("it was done already, so no second reply was sent")
    STRANGER = Wording("{agent} has never sent a beat", "check the name")
    NOT_THE_ROLE = Wording(
        "it went to an agent named {role}, and not to the role", "send it to @{role} for that"
    )
    WAITS_FOR_HOLDER = Wording("role {role} is vacant; the message waits for its next holder")
    WAITS_UNWATCHED = Wording(
        "role {role} is not defined, so nobody is paged while the message waits for a holder"
    )
    HOLDER_UNKNOWN = Wording("nobody may hold {role}: {cause}")
    REACHED_NOBODY = Wording("nobody has sent a beat in the last 24 hours, so it reached nobody")

    # Files.
    PRESENCE_RENAMED = Wording("the presence of {agent} is named {name}")
    UNCOUNTED_STATUS = Wording("status {status} does not count as open work", "use one of {known}")

    # Keys.
    NOT_A_KEY = Wording(
        "that is not a Watchbill key",
        "ask the operator for one",
        "make one with `watchbill keys create`",
    )
    NOT_A_BADGE_KEY = Wording(
        "a badge's URL is public, so it takes only a badge token",
        "make one with `watchbill badge`, and revoke this key if the URL was shared",
    )


class Noted(msgspec.Struct, frozen=True, kw_only=True):
    """A reply that may warn. `warnings` has the words for each of `notes`, in the same order."""

    warnings: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()


NotedT = TypeVar("NotedT", bound=Noted)


def with_notes(reply: NotedT, *notes: Note | None) -> NotedT:
    if not any(notes):
        return reply
    added = tuple(filter(None, notes))
    warnings = (*reply.warnings, *(note.text() for note in added))
    return replace(reply, notes=(*reply.notes, *added), warnings=warnings)


def for_command(reply: NotedT) -> NotedT:
    """The reply in the command's words. A note of a kind that is new keeps the service's."""
    if not reply.notes:
        return reply
    pairs = zip(reply.notes, reply.warnings, strict=True)
    warnings = tuple(note.text(command=True) if note.remark else text for note, text in pairs)
    return replace(reply, warnings=warnings)
