"""Define, park, evict and delete."""

from collections.abc import Callable

from msgspec.structs import replace

from watchbill.documents.role_document import (
    new_document,
    outdated_keys,
    read_config,
    with_keys,
    with_park,
)
from watchbill.fold import access, seen
from watchbill.fold.access import AdminAction
from watchbill.fold.errors import NotFound, Unreadable
from watchbill.fold.notes import Note, Remark, with_notes
from watchbill.fold.roles import leaving, lifecycle
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.events import Revision
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.status import RoleStatus, describe
from watchbill.fold.times import stamp
from watchbill.operations.catalog import DEFINE, DELETE, EVICT, PARK, REPAIR, UNPARK
from watchbill.operations.roles import (
    DefineRequest,
    DeleteReply,
    EvictRequest,
    ParkRequest,
    RoleRequest,
    SeenRequest,
)
from watchbill.repository.audit import audit_role
from watchbill.repository.checkpoints import delete_checkpoints, stored_checkpoints
from watchbill.repository.context import Context
from watchbill.repository.layout import revision_key
from watchbill.repository.mailboxes import waiting_for
from watchbill.repository.receipts import receipt
from watchbill.repository.records import load
from watchbill.repository.role_queue import recount
from watchbill.repository.roles import OpenRole, Repair, change_role, document_of
from watchbill.service.teams import team_parked_until
from watchbill.store.protocol import FORMAT, Item


def put_document(
    ctx: Context, opened: OpenRole, text: str, format_: int = FORMAT
) -> tuple[Note, ...]:
    """Make `text` the role's whole document, and say what else that changed."""
    role = opened.change.role
    config = read_config(text, f"{role.name}.md", format_)
    stored = role.defined and not role.unread_import and text == _text_if_readable(ctx, role)
    if stored and not outdated_keys(text, role.config.format):
        return ()
    if role.defined or role.unread_import or opened.repaired:
        access.require_admin(ctx.key, AdminAction.EDIT_ROLE)
    access.require_harmless(ctx.key, opened.change.role, config)
    access.require_chain(ctx.key, role.config, config)
    if opened.repaired:
        recount(ctx, opened)
    lifecycle.define(opened.change, config)
    opened.add_revision(text)
    if role.defined is None:
        lifecycle.park_with_team(opened.change, team_parked_until(ctx, role.team))
    return tuple(lifecycle.side_effects(role, opened.change))


def define(ctx: Context, request: DefineRequest) -> RoleStatus:
    def decide(opened: OpenRole) -> RoleStatus:
        change = opened.change
        text = request.document if request.document is not None else _last_document(ctx, opened)[0]
        park = lifecycle.standing_park(change)
        text = with_park(with_keys(text, request.keys), f"{change.role.name}.md", park)
        notes = put_document(ctx, opened, text)
        audit_role(ctx, opened, "roles define")
        kept = Remark.STAYS_PARKED(until=stamp(park)) if park else None
        return with_notes(describe(change), *notes, kept)

    once = receipt(ctx, DEFINE, request)
    return change_role(ctx, request.team, request.role, decide, once, Repair.DAMAGED)


def park(ctx: Context, request: ParkRequest) -> RoleStatus:
    def rule(change: RoleChange) -> None:
        timezone = change.role.config.timezone
        until = lifecycle.park_end(request.until, request.for_seconds, change.now, timezone)
        lifecycle.park(change, until)

    decide = _shown_in_document(ctx, "roles park", request, rule)
    return change_role(ctx, request.team, request.role, decide, receipt(ctx, PARK, request))


def unpark(ctx: Context, request: SeenRequest) -> RoleStatus:
    decide = _shown_in_document(ctx, "roles unpark", request, lifecycle.unpark)
    return change_role(ctx, request.team, request.role, decide, receipt(ctx, UNPARK, request))


def _shown_in_document(
    ctx: Context, action: str, request: SeenRequest, rule: Callable[[RoleChange], None]
) -> Callable[[OpenRole], RoleStatus]:
    """Tools that read a role's file look for its park there, so the file follows the record."""

    def decide(opened: OpenRole) -> RoleStatus:
        change, before = opened.change, opened.change.role
        seen.role_park(before, change.now).require(request.seen)
        rule(change)
        if change.role.revision != before.revision:
            until = change.role.config.dormant_until
            text = with_keys(document_of(ctx, before) or "", {"dormant_until": until})
            # The line that was replaced may have been one that the document warned of.
            warnings = read_config(text, f"{before.name}.md", before.config.format).warnings
            change.update(defined=replace(change.role.config, warnings=warnings))
            opened.add_revision(text)
        audit_role(ctx, opened, action)
        return describe(change)

    return decide


def evict(ctx: Context, request: EvictRequest) -> RoleStatus:
    def decide(opened: OpenRole) -> RoleStatus:
        seen.tenure(opened.change.role, request.agent).require(request.seen)
        leaving.evict(opened.change, request.agent, request.force)
        audit_role(ctx, opened, "roles evict", new={"evicted": request.agent})
        return describe(opened.change)

    return change_role(ctx, request.team, request.role, decide, receipt(ctx, EVICT, request))


def repair(ctx: Context, request: RoleRequest) -> RoleStatus:
    def decide(opened: OpenRole) -> RoleStatus:
        role = opened.change.role
        if not role.exists:
            raise NotFound(f"no role {role.name} in team/{role.team}")
        if role.unread_import:
            raise Unreadable(role.unread_import.cause)
        notes = put_document(ctx, opened, *_last_document(ctx, opened)) if opened.repaired else ()
        recount(ctx, opened)
        audit_role(ctx, opened, "roles repair")
        return with_notes(describe(opened.change), *notes)

    once = receipt(ctx, REPAIR, request)
    return change_role(ctx, request.team, request.role, decide, once, Repair.DAMAGED_OR_FUTURE)


def delete(ctx: Context, request: RoleRequest) -> DeleteReply:
    def decide(opened: OpenRole) -> DeleteReply:
        saved[:] = stored_checkpoints(ctx, request.team, request.role)
        if opened.repaired:
            recount(ctx, opened)
        lifecycle.delete(opened.change)
        audit_role(ctx, opened, "roles delete")
        role = opened.change.role
        stranded = waiting_for(ctx, role.team, role.name)
        return DeleteReply(team=role.team, role=role.name, deleted=True, stranded=stranded)

    once, saved = receipt(ctx, DELETE, request), list[Item]()
    reply = change_role(ctx, request.team, request.role, decide, once, Repair.DAMAGED_OR_FUTURE)
    delete_checkpoints(ctx, saved)
    return reply


def _last_document(ctx: Context, opened: OpenRole) -> tuple[str, int]:
    """The text and its format. A repaired role gets its last one back, and not the defaults."""
    role = opened.change.role
    if opened.repaired:
        last = load(ctx.store, revision_key(role.team, role.name, role.revision), Revision)
        return (last.text, last.format) if last else (new_document(role.name), FORMAT)
    return document_of(ctx, role) or new_document(role.name), role.config.format


def _text_if_readable(ctx: Context, role: Role) -> str | None:
    try:
        return document_of(ctx, role)
    except Unreadable:
        return None
