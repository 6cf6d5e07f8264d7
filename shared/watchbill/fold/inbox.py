"""A message in an inbox or archive."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

from msgspec.structs import replace

from watchbill.fold.errors import BadInput
from watchbill.fold.limits import NAME_BYTES
from watchbill.fold.names import agent_name, identity, plain_name, role_name
from watchbill.fold.record import Record

# Who the service's own messages are from.
SENDER = "watchbill"
# A handoff's note is known by these words, so they are part of the stored format.
HANDED_YOU = "handed you the role"
# The topic of a person's answer is this and the id of its question. Only the service may use it.
ANSWER_TOPIC = "question-answered-"
FILE_NAME_BYTES = 255
NO_TOPIC = "message"
# The separators, a suffix and the extension.
_NAME_TRIMMINGS_BYTES = 15
# A name starts with its second and, if that is not enough to order it, its microsecond.
NAME_TIME = re.compile(r"([0-9]{8}-[0-9]{6})(?:n([0-9]{6}))?_")


class Handled(Record, frozen=True, kw_only=True):
    """How a role's message left its queue: a holder did it, or it was set aside."""

    at: datetime
    attempts: int
    # The holder that did it, and that holder's fencing token.
    agent: str | None = None
    token: int | None = None
    # The name of the reply in the sender's inbox.
    reply: str | None = None
    # Why its last attempt failed, if it was set aside.
    failure: str | None = None


class Message(Record, frozen=True, kw_only=True):
    # An agent, or `@ROLE` for whoever holds that role.
    member: str
    name: str
    sender: str
    topic: str
    at: datetime
    body: str
    # The role that it is about, or that replied.
    role: str | None = None
    # Set on the notice of an alert, which is open work while its incident lasts.
    incident: str | None = None
    # The name of the message that this one answers.
    reply_to: str | None = None
    # It is work that its role is answerable for. Notices, replies and older formats' mail are not.
    counted: bool = False
    handled: Handled | None = None

    @property
    def answers(self) -> str | None:
        """The id of the question to which this is a person's answer."""
        genuine = self.sender == SENDER and self.topic.startswith(ANSWER_TOPIC)
        return self.topic.removeprefix(ANSWER_TOPIC) if genuine else None


def second_of(at: datetime) -> str:
    """How a name spells its second: `YYYYMMDD-HHMMSS`."""
    return at.isoformat()[:19].replace("-", "").replace(":", "").replace("T", "-")


def message_name(
    at: datetime, sender: str, topic: str, suffix: str = "", after: str | None = None
) -> str:
    """`YYYYMMDD-HHMMSS_<sender>_<topic>.md`, made to sort after the name `after`.

    Names sort in the order of sending, so a second's later messages also name their microsecond.
    """
    label = sender.replace("_", "-").encode()[:64].decode(errors="ignore")
    middle = f"{label}_{topic}".replace("/", "-").replace("\\", "-")
    time = second_of(at)
    if (last := NAME_TIME.match(after or "")) and last[1] >= time:
        earlier = datetime.fromisoformat(last[1] + "Z")
        at = max(at, earlier + timedelta(microseconds=int(last[2] or 0) + 1))
        time = f"{second_of(at)}n{at.microsecond:06}"
    room = FILE_NAME_BYTES - len(time) - _NAME_TRIMMINGS_BYTES
    middle = middle.encode()[:room].decode(errors="ignore")
    return f"{time}_{middle}{'-' + suffix if suffix else ''}.md"


def require_no_answer(message: Message) -> None:
    """For a message that a caller wrote, which a successor must not take for a person's answer."""
    if any(ANSWER_TOPIC in identity(each) for each in (message.topic, message.name)):
        raise BadInput(f"{ANSWER_TOPIC} marks people's answers to questions; use another topic")


def unverified(message: Message) -> Message:
    """An answer that came in through a key, whose holder could have written it."""
    if not message.answers:
        return message
    body = f"This was imported with a key, so it may not be a person's answer.\n\n{message.body}"
    return replace(message, sender="import", topic="unverified", body=body)


def role_address(role: str) -> str:
    return f"@{role}"


@lru_cache(maxsize=4096)
def addressed_role(member: str) -> str | None:
    """None for an agent, whose id may start with `@` too, as `@acme/platform` does."""
    with suppress(BadInput):
        if member.startswith("@") and role_name("role", member[1:]) == member[1:]:
            return member[1:]
    return None


def address(field: str, text: str) -> str:
    """An agent or `@ROLE`, as it is stored."""
    name = plain_name(field, text, NAME_BYTES + len("@"))
    return name if addressed_role(name) else agent_name(field, name)


def file_name(field: str, text: str) -> str:
    name = plain_name(field, text, FILE_NAME_BYTES)
    if "/" in name or "\\" in name or name in (".", ".."):
        raise BadInput(f"{field} {name!r} is a path; give the file's name alone")
    return name


def archived_name(message: Message) -> str:
    """An archive sorts by time, so a name that does not start with one gains it."""
    if NAME_TIME.match(message.name):
        return message.name
    tail = message.name.encode()[-(FILE_NAME_BYTES - 16) :].decode(errors="ignore")
    return f"{second_of(message.at)}_{tail}"
