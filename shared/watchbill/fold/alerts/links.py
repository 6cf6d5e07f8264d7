"""The token in an alert's link, which can only acknowledge, and only while its incident is open."""

import base64
import hmac

import msgspec

from watchbill.fold.alerts.incident import Incident
from watchbill.fold.errors import BadInput, NotFound
from watchbill.fold.inbox import address
from watchbill.fold.names import role_name, team_name
from watchbill.fold.roles.role import Role

_LONGEST_TOKEN = 1_000
_SIGNATURE_BYTES = 16


class Link(msgspec.Struct, frozen=True, array_like=True):
    team: str
    role: str
    # Who the alert was for.
    to: str
    signature: bytes


def ack_token(role: Role, incident: Incident, to: str) -> str:
    link = Link(role.team, role.name, to, _signature(incident, to))
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(link)).decode().rstrip("=")


def read_token(token: str) -> Link:
    try:
        packed = base64.urlsafe_b64decode(token[:_LONGEST_TOKEN] + "==")
        link = msgspec.msgpack.decode(packed, type=Link)
    except (ValueError, msgspec.DecodeError):
        raise BadInput("this link is not whole; copy all of it from the alert") from None
    names = team_name("team", link.team), role_name("role", link.role), address("to", link.to)
    return Link(*names, link.signature)


def linked_incident(role: Role | None, link: Link) -> Incident:
    """A forged link gets the same answer as an old one, and so learns nothing of the role."""
    for incident in role.incidents if role else ():
        signed = incident.secret and hmac.compare_digest(
            link.signature, _signature(incident, link.to)
        )
        if signed and incident.is_open:
            return incident
    raise NotFound("this link's incident is over, so there is nothing to acknowledge")


def _signature(incident: Incident, to: str) -> bytes:
    message = f"{incident.id}\n{to}".encode()
    return hmac.digest(incident.secret.encode(), message, "sha256")[:_SIGNATURE_BYTES]
