"""Deleting a team: its keys first, then its roles, then the rest of its records.

Every step is safe to repeat, so a deletion that was cut short is simply run again. Three things
stay: the audit log, alerts on their way to sinks, and receipts of requests, which expire.
"""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from watchbill.fold.access import AccessKey
from watchbill.fold.errors import NotFound, Unreachable
from watchbill.fold.names import same
from watchbill.fold.roles import lifecycle
from watchbill.fold.roles.change import FUTURE_WRITE
from watchbill.fold.roles.mailbox import NO_MAIL
from watchbill.fold.roles.role import Role
from watchbill.fold.times import epoch_ms
from watchbill.operations.catalog import TEAM_DELETE
from watchbill.operations.tidying import TeamDeleteReply, TeamDeleteRequest
from watchbill.repository import layout
from watchbill.repository.audit import audit_write
from watchbill.repository.bulk import write_each
from watchbill.repository.context import Context
from watchbill.repository.layout import DELETED, Owner, Partition, parts
from watchbill.repository.receipts import receipt
from watchbill.repository.records import encode, if_readable, newest, retrying, version_of
from watchbill.repository.roles import OpenRole, Repair, change_role, open_role
from watchbill.repository.sinks import load_sinks
from watchbill.repository.teams import has_records
from watchbill.repository.walks import Walk
from watchbill.service.alerts.sweep import judge
from watchbill.service.keys import list_keys, revoke_key
from watchbill.store.protocol import Conflict, Delete, Item, Put


def delete(ctx: Context, request: TeamDeleteRequest) -> TeamDeleteReply:
    walk = Walk(ctx, request.team, request.cursor)
    reply = TeamDeleteReply(team=request.team) if request.cursor else _begin(ctx, request)
    job = _Deletion(walk)
    last = (Partition.ROLE, Partition.HOLDING)
    purges = [partial(job.purge, each) for each in DELETED if each not in last]
    cursor = walk.run([job.end_roles, *purges, job.forget_roles, job.forget_holdings])
    left = tuple(sorted(job.roles_left))
    return replace(reply, roles=job.roles, records=job.records, roles_left=left, cursor=cursor)


def _begin(ctx: Context, request: TeamDeleteRequest) -> TeamDeleteReply:
    team, once = request.team, receipt(ctx, TEAM_DELETE, request)

    def attempt() -> TeamDeleteReply:
        if earlier := once.earlier():
            return earlier
        keys = (key for key in list_keys(ctx, team) if isinstance(key, AccessKey))
        ids = tuple(key.id for key in keys if not key.revoked_at)
        if not (ids or has_records(ctx, team, DELETED)):
            raise NotFound(f"team/{team} has no records; check the name")
        sinks = load_sinks(ctx).named.values()
        own = tuple(sink.name for sink in sinks if sink.team and same(sink.team, team))
        reply = TeamDeleteReply(team=team, keys_left=ids, sinks_left=own)
        if ctx.key is None:
            for key_id in ids:
                revoke_key(ctx, key_id)
            reply = replace(reply, keys_left=(), keys_revoked=ids)
        ctx.store.commit([audit_write(ctx, team, "teams delete", team), *once.writes(reply)])
        return reply

    return retrying(ctx, attempt)


class _Deletion:
    """Each public method is a stage, and deals with one page."""

    def __init__(self, walk: Walk) -> None:
        self.walk, self.ctx, self.team = walk, walk.ctx, walk.team
        self.roles = self.records = 0
        self.roles_left: list[str] = []

    def end_roles(self) -> None:
        def decide(opened: OpenRole) -> tuple[bool, bool]:
            if existed := opened.change.role.exists:
                lifecycle.delete(opened.change)
            # A damaged role's incidents are in their copy, which only a sweep reads.
            return existed, bool(opened.change.role.incidents) or opened.repaired

        def end(item: Item) -> tuple[bool, bool]:
            repair = Repair.DAMAGED_OR_FUTURE
            return change_role(self.ctx, self.team, item.key.sort, decide, repair=repair)

        if not (items := self.walk.page(Partition.ROLE)):
            return
        ended = write_each(self.ctx, end, items)
        self.roles += sum(existed for existed, _ in ended)
        # This queues the ends of their incidents now, so no later sweep writes to the team.
        due = [item.key for item, (_, alerted) in zip(items, ended, strict=True) if alerted]
        (swept,) = write_each(self.ctx, partial(judge, self.ctx), [due])
        if swept.unknown or not swept.complete:
            cause = swept.unknown[0].error if swept.unknown else "the request ran out of time"
            raise Unreachable(f"an incident of team/{self.team} is still open ({cause}); try again")

    def purge(self, partition: Partition) -> None:
        items = self.walk.page(partition)
        if partition.owner is Owner.ROLE:
            # The roles are read second, so nothing is taken from one that has been made again.
            names = list({parts(item.key)[0] for item in items})
            found = zip(names, self.ctx.each(self._is_gone, names), strict=True)
            gone = {name for name, is_gone in found if is_gone}
            items = [item for item in items if parts(item.key)[0] in gone]
        self.walk.commit_each([[Delete(item.key, None)] for item in items])
        self.records += len(items)

    def _is_gone(self, name: str) -> bool:
        item = self.ctx.store.get(layout.role_key(self.team, name))
        role = if_readable(item, Role) if item else None
        return item is None or (role is not None and not role.exists)

    def forget_roles(self) -> None:
        def forget(item: Item) -> None:
            retrying(self.ctx, partial(self._forget, item.key.sort))

        write_each(self.ctx, forget, self.walk.page(Partition.ROLE))

    def forget_holdings(self) -> None:
        def forget(item: Item) -> None:
            if item.key == layout.index_state_key(self.team):
                gone = not has_records(self.ctx, self.team, [Partition.ROLE])
            else:
                gone = self._is_gone(parts(item.key)[-1])
            # An entry that has changed belongs to a role that has been made again.
            with suppress(Conflict):
                self.ctx.store.commit([Delete(item.key, item.version)] if gone else [])

        write_each(self.ctx, forget, self.walk.page(Partition.HOLDING))

    def _forget(self, name: str) -> None:
        """A role's record stays only while a later role of that name would need it."""
        opened = open_role(self.ctx, self.team, name)
        role, item, now = opened.change.role, opened.item, opened.change.now
        history = Partition.HISTORY.of(self.team)
        if item is None:
            return
        if role.exists or role.incidents or newest(self.ctx.store, history, layout.under(name)):
            self.roles_left.append(role.name)
        elif role.unreported or role.last_token >= epoch_ms(now - FUTURE_WRITE):
            # A `hold` may still be at work, or a slow clock could give out the last token again.
            left = opened.change.finished()
            blank = replace(left, events=0, revision=0, marker=None, mailbox=NO_MAIL)
            self.ctx.store.commit([Put(item.key, encode(blank), version_of(item))])
        else:
            self.ctx.store.commit([Delete(item.key, version_of(item))])
