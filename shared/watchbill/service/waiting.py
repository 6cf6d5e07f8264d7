"""Whether what a caller waits for has happened. It answers at once; keeping it is `serve`'s job."""

from itertools import islice

from watchbill.fold.errors import NotFound, Unreadable
from watchbill.fold.roles import claims, queue
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.status import describe
from watchbill.operations.base import all_rows
from watchbill.operations.catalog import INBOX
from watchbill.operations.inbox import InboxRequest
from watchbill.operations.waiting import WaitReply, WaitRequest
from watchbill.repository.context import Context
from watchbill.repository.roles import near_matches, open_role
from watchbill.service.dispatch import Service

ASK_SECONDS = 2.0
MESSAGES = 10


def wait(ctx: Context, request: WaitRequest) -> WaitReply:
    if request.member is not None:
        inbox = InboxRequest(team=request.team, member=request.member)
        messages = tuple(islice(all_rows(Service(ctx), INBOX, inbox), MESSAGES))
        retry = None if messages else ASK_SECONDS
        return WaitReply(met=bool(messages), messages=messages, retry_after_seconds=retry)
    change = open_role(ctx, request.team, request.role or "").change
    role = change.role
    if role.unread_import:
        raise Unreadable(role.unread_import.cause)
    changes_at = queue.next_change(role)
    if request.token is not None:
        # Where asking costs money, the holder's renewals tell it soon enough.
        lost = is_met(role, request.until, request.token)
        ending = claims.ending_of(role, request.token) if lost else None
        return WaitReply(met=lost, ending=ending, changes_at=changes_at)
    if not role.exists:
        near = near_matches(ctx, role, quick=True)
        raise NotFound(
            f"no role {role.name} in team/{role.team}" + (f"; {near.text()}" if near else "")
        )
    met = is_met(role, request.until)
    retry = None if met else ASK_SECONDS
    return WaitReply(
        met=met, status=describe(change), retry_after_seconds=retry, changes_at=changes_at
    )


def is_met(role: Role, until: str, token: int | None = None) -> bool:
    if until == "lost":
        return all(lease.token != token for lease in role.granted)
    return bool(role.holders) if until == "held" else queue.is_free(role)
