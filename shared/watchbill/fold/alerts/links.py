"""The token in an alert's link. It opens one incident or one question, and nothing else."""

import base64
import hmac
from collections.abc import Iterable

import msgspec

from watchbill.fold.alerts.conditions import condition
from watchbill.fold.alerts.incident import Incident
from watchbill.fold.errors import BadInput, NotFound
from watchbill.fold.inbox import address
from watchbill.fold.names import role_name, team_name
from watchbill.fold.roles.question import Question
from watchbill.fold.roles.role import Role

_LONGEST_TOKEN = 1_000
_SIGNATURE_BYTES = 16


class Link(msgspec.Struct, frozen=True, array_like=True):
    team: str
    role: str
    # Who the alert was for.
    to: str
    signature: bytes
    question: str = ""


def link_token(role: Role, incident: Incident, told: tuple[str, ...]) -> str | None:
    """The link is made out to the first name. A page that may reach the asker has none."""
    if not told:
        return None
    row, to = condition(incident.kind), told[0]
    if row.acknowledgeable:
        link = Link(role.team, role.name, to, _signature(incident, to))
    elif (question := role.question(row.subject)) and not any(row.keeps_out(role, n) for n in told):
        link = Link(role.team, role.name, to, _signature(question, to), question.id)
    else:
        return None
    fields = [each for each in msgspec.structs.astuple(link) if each]
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(fields)).decode().rstrip("=")


def read_token(token: str) -> Link:
    try:
        packed = base64.urlsafe_b64decode(token[:_LONGEST_TOKEN] + "==")
        link = msgspec.msgpack.decode(packed, type=Link)
    except (ValueError, msgspec.DecodeError):
        raise BadInput("this link is not whole; copy all of it from the alert") from None
    names = team_name("team", link.team), role_name("role", link.role), address("to", link.to)
    return Link(*names, link.signature, link.question)


def linked_incident(incidents: Iterable[Incident], link: Link) -> Incident | None:
    return next((each for each in incidents if _is_signed(link, each) and not each.subject), None)


def linked_question(role: Role, link: Link) -> Question:
    """It may be closed, so that a second person can be told the first answer."""
    if (question := role.question(link.question)) and _is_signed(link, question):
        return question
    raise NotFound("this link's question is no longer open")


def _is_signed(link: Link, subject: Incident | Question) -> bool:
    return bool(subject.secret) and hmac.compare_digest(
        link.signature, _signature(subject, link.to)
    )


def _signature(subject: Incident | Question, to: str) -> bytes:
    message = f"{subject.id}\n{to}".encode()
    return hmac.digest(subject.secret.encode(), message, "sha256")[:_SIGNATURE_BYTES]
