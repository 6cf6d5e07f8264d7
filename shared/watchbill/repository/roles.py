"""A role from the store to the fold and back, with its history and its place in the due index."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime
from enum import Enum
from functools import partial
from itertools import islice

import msgspec
from msgspec.structs import replace

from watchbill.fold.alerts.next_check import next_check
from watchbill.fold.errors import NewerFormat, NotFound, PastLimit, Unreadable
from watchbill.fold.notes import Note, Remark
from watchbill.fold.roles.change import Reach, RoleChange
from watchbill.fold.roles.events import Event, EventKind, Events, Revision
from watchbill.fold.roles.lifecycle import (
    running_holds,
    set_back,
    still_working,
    wait_for_unknown_work,
)
from watchbill.fold.roles.mailbox import LastCheckpoint
from watchbill.fold.roles.role import Role, unused
from watchbill.fold.times import epoch_ms
from watchbill.repository import layout
from watchbill.repository.context import Context
from watchbill.repository.holdings import commit_with_holdings, holdings_of, put_index_state
from watchbill.repository.layout import Partition
from watchbill.repository.mailboxes import new_message
from watchbill.repository.outages import known_outages, unknown_work_until
from watchbill.repository.receipts import Receipt, spend_key
from watchbill.repository.records import (
    Result,
    decode,
    encode,
    if_readable,
    load,
    newest,
    retrying,
    version_of,
)
from watchbill.store.protocol import ABSENT, FORMAT, Due, Item, Put, Write

# Each list in a role has a limit, but all of them full would not fit in DynamoDB's 400 KB. A record
# of this size takes no new entry, which leaves room for those that it has to grow and to end.
ROLE_BYTES = 330 * 1024
# A team of this size is read whole, where a larger one is searched.
SMALL_TEAM_ROLES = 100
# How many roles a search for a name reads from the team's start, and on each side of that name.
QUICK_SEARCH, FULL_SEARCH = (32, 2), (SMALL_TEAM_ROLES, 10)
NEAR_NAMED = 3


class Repair(Enum):
    """Which unreadable records an operation may replace with a fresh one."""

    NOTHING = 0
    DAMAGED = 1
    # Only when asked for by name: the record may be sound and this machine's clock behind.
    DAMAGED_OR_FUTURE = 2


class OpenRole(msgspec.Struct):
    """A rule changes `change`. Whatever must be stored with the change goes in `writes`."""

    item: Item | None
    change: RoleChange
    writes: list[Write] = []
    # The record was damaged, so this is a new one with only its counters.
    repaired: bool = False
    # A sweep that has put off an alert need not look for it again before then.
    not_before: datetime | None = None
    # Its team has no other role, and so has none that the index of holdings could lack.
    first_of_team: bool = False

    def add_revision(self, text: str) -> None:
        """Store the document of the revision that a rule has just put in force."""
        role = self.change.role
        revision = Revision(
            number=role.revision, at=self.change.now, text=text, format=role.config.format
        )
        key = layout.revision_key(role.team, role.name, role.revision)
        self.writes.append(Put(key, encode(revision), None))

    def commit(self, ctx: Context, *, swept: bool = False) -> None:
        change, was = self.change, self.item.due if self.item else None
        # An earlier format's place in the index was worked out by that release's rules.
        current = self.item is not None and self.item.format == FORMAT
        reach = change.reach if current and not (swept or change.events) else Reach.ANYTHING
        due = self._due(was, reach if was else Reach.ANYTHING, swept)
        if not (change.changed or self.writes or (swept and due != was)):
            return
        same_tenures = reach is not Reach.ANYTHING
        stored = if_readable(self.item, Role) if self.item and not same_tenures else None
        if change.role.config.seats and not (same_tenures or (stored and stored.config.seats)):
            # The role may have had these seats on an earlier store, in a document that never came.
            until = unknown_work_until(ctx, change.role.team, change.role.name)
            wait_for_unknown_work(change, until)
        role = change.finished()
        key = layout.role_key(role.team, role.name)
        written = epoch_ms(role.written_at)
        body = encode(role)
        if len(body) > ROLE_BYTES and _entries(role) > _entries(change.settled):
            raise PastLimit(f"the record of role {role.name} is full; split the role")
        writes: list[Write] = [Put(key, body, version_of(self.item), due, None, written)]
        writes += event_writes(role.team, role.name, change.events, role)
        if change.messages:
            writes += self.mail()
        for each in dict.fromkeys(change.spent_keys):
            writes.append(spend_key(ctx, role.team, role.name, each))
        writes += self.writes
        if same_tenures:
            ctx.store.commit(writes)
            return
        if role.incidents and not (stored and stored.incidents):
            # An import or a restore brings incidents that no sweep has copied.
            copy = layout.incident_key(role.team, role.name)
            if all(each.key != copy for each in writes):
                writes += missing_copy(ctx, role)
        if self.first_of_team:
            writes.append(put_index_state(role.team))
        commit_with_holdings(ctx, writes, holdings_of(stored), holdings_of(role), listed=current)

    def _due(self, was: Due | None, reach: Reach, swept: bool) -> Due | None:
        """Only a sweep moves a role later in the index, so a refresh leaves the index alone."""
        if reach is Reach.NOTHING:
            return was
        check_at = next_check(self.change, self.not_before, of_mail=reach is Reach.MAIL)
        # A repaired role's open incidents are in their copy, which only a sweep brings back.
        check_at = self.change.now if self.repaired else check_at
        due = Due(layout.ROLE_QUEUE, epoch_ms(check_at)) if check_at else None
        return min(was, due or was) if was and not swept else due

    def mail(self) -> list[Write]:
        return [new_message(self.change.role.team, each, None) for each in self.change.messages]


def incidents_copy(role: Role, now: datetime) -> Role:
    """What is kept beside a role that has incidents. See `incidents.py`."""
    blank = unused(role.team, role.name, now)
    return replace(blank, defined=role.defined, incidents=role.incidents, ack=role.ack)


def missing_copy(ctx: Context, role: Role) -> list[Write]:
    key = layout.incident_key(role.team, role.name)
    if not role.incidents or ctx.store.get(key):
        return []
    return [Put(key, encode(incidents_copy(role, role.written_at)), ABSENT)]


def open_role(
    ctx: Context, team: str, name: str, at: datetime | None = None, repair: Repair = Repair.NOTHING
) -> OpenRole:
    item = ctx.store.get(layout.role_key(team, name))
    # Read after the item, so that a slow read cannot date the decision too early.
    now = at or ctx.clock()
    if item is None:
        return _new_role(ctx, team, name, now)
    role = None
    try:
        role = decode(item, Role)
        return OpenRole(item, RoleChange(role, now, known_outages(ctx)))
    except Unreadable as error:
        needed = Repair.DAMAGED_OR_FUTURE if role else Repair.DAMAGED
        if isinstance(error, NewerFormat) or repair.value < needed.value:
            raise
    if role:
        change = RoleChange(set_back(role, now), now)
        change.record(EventKind.DEFINED, detail="repaired: its times were set back")
        return OpenRole(item, change)
    salvaged = replace(_salvage(ctx, unused(team, name, now)), exists=True)
    return OpenRole(item, RoleChange(salvaged, now), repaired=True)


def no_role(ctx: Context, role: Role) -> NotFound:
    near = near_matches(ctx, role, quick=True)
    return NotFound(
        f"no role {role.name} in team/{role.team}" + (f"; {near.text()}" if near else "")
    )


def change_role(
    ctx: Context,
    team: str,
    name: str,
    decide: Callable[[OpenRole], Result],
    receipt: Receipt[Result] | None = None,
    repair: Repair = Repair.NOTHING,
) -> Result:
    def attempt() -> Result:
        opened = open_role(ctx, team, name, repair=repair)
        if receipt and (earlier := receipt.earlier()) is not None:
            return earlier
        result = decide(opened)
        if receipt and opened.change.changed:
            opened.writes += receipt.writes(result)
        opened.commit(ctx)
        return result

    return retrying(ctx, attempt)


def _entries(role: Role) -> int:
    return len(role.fresh_leases) + len(role.waiting) + len(role.mailbox.begun)


def event_writes(
    team: str, role: str, events: Sequence[Event], after: Role | None = None
) -> list[Write]:
    if not events:
        return []
    key = layout.history_key(team, role, events[-1].number)
    stored = Events(role=role, events=tuple(events))
    if after:
        stored = replace(stored, holds=running_holds(after), stopping=tuple(after.stopping))
    return [Put(key, encode(stored), None)]


def revision_of(ctx: Context, role: Role) -> Revision | None:
    """The one in force. Revisions never change, so it agrees with the record that was read."""
    if role.defined is None:
        return None
    revision = load(ctx.store, layout.revision_key(role.team, role.name, role.revision), Revision)
    if revision is None:
        raise Unreadable(
            f"the document of role {role.name} is missing; define it again from a file"
        )
    return revision


def document_of(ctx: Context, role: Role) -> str | None:
    revision = revision_of(ctx, role)
    return revision.text if revision else None


def duties_of(ctx: Context, role: Role) -> tuple[str | None, str | None]:
    """The document's body and `checkpoint_ref`."""
    text = document_of(ctx, role)
    if text is None:
        return None, None
    # A refresh and a status do not wait for the document reader to load.
    from watchbill.documents.frontmatter import read_duties

    return read_duties(text)


def near_matches(ctx: Context, role: Role, *, quick: bool = False) -> Note | None:
    """A warning that names the roles which a mistyped name may have meant."""
    names = [each.name for each in islice(near_roles(ctx, role, quick=quick), NEAR_NAMED)]
    return Remark.NEAR_MATCHES(roles=" or ".join(names)) if names else None


def near_roles(ctx: Context, role: Role, *, quick: bool = False) -> Iterator[Role]:
    """The roles with a name like this one's, the nearest first.

    Other writers may be waiting for a claim, so it asks for a `quick` search. In a large team,
    either search goes by the names that sort next to this one.
    """
    import difflib

    key = layout.role_key(role.team, role.name)
    first, beside = QUICK_SEARCH if quick else FULL_SEARCH
    read, more = ctx.store.page(key.partition, limit=first)
    if more:
        neighbours = partial(ctx.store.page, key.partition, after=key.sort, limit=beside)
        read = [*(() if quick else read), *neighbours().items, *neighbours(backwards=True).items]
    items = {item.key.sort: item for item in read if item.key != key}
    close = difflib.get_close_matches(key.sort, items, len(items) + 1)
    if more and close and not quick and (guess := _respelled(key.sort, close[0])):
        # A page, unlike a get, leaves out a role that the caller's key may not see.
        for item in ctx.store.page(key.partition, guess, limit=1).items:
            if item.key.sort == guess:
                items[guess], close = item, [guess]
    found = (if_readable(items[name], Role) for name in close)
    return (each for each in found if each and each.exists)


def _respelled(typed: str, similar: str) -> str | None:
    """Names in a large team share words, so a similar one may show how to mend the first slip."""
    import difflib

    blocks = difflib.SequenceMatcher(None, typed, similar).get_matching_blocks()
    rejoined = next((each for each in blocks if (each.a or each.b) and each.size > 1), None)
    return similar[: rejoined.b] + typed[rejoined.a :] if rejoined else None


def _new_role(ctx: Context, team: str, name: str, now: datetime) -> OpenRole:
    """A team has no record of its own, so a new role takes the spelling from an older one."""
    items, more = ctx.store.unfiltered().page(Partition.ROLE.of(team), limit=1)
    sibling = if_readable(items[0], Role) if items else None
    role = unused(sibling.team if sibling else team, name, now)
    return OpenRole(None, RoleChange(role, now), first_of_team=not (items or more))


def _salvage(ctx: Context, role: Role) -> Role:
    """Recover a damaged role's counters and running work from its other records."""

    def last(partition: Partition) -> tuple[Item | None, str | None]:
        items = newest(ctx.store, partition.of(role.team), layout.under(role.name))
        return (items[0], layout.parts(items[0].key)[-1]) if items else (None, None)

    day, (history, events) = last(Partition.MARKER)[1], last(Partition.HISTORY)
    latest = if_readable(history, Events) if history else None
    saved = last(Partition.CHECKPOINT)[0]
    return replace(
        role,
        revision=int(last(Partition.DOCUMENT)[1] or 0),
        events=int(events or 0),
        checkpoint=if_readable(saved, LastCheckpoint) if saved else None,
        marker=date.fromisoformat(day) if day else None,
        tenures=still_working(latest, role.written_at) if latest else (),
    )
