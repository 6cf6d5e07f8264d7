"""Sinks. Only an operator manages them, straight on the store, so none of this is an operation."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec.structs import replace

from watchbill.fold.alerts import outbox as rules
from watchbill.fold.alerts.alert import TEST, Alert, alert_id
from watchbill.fold.alerts.catching_up import missed_by
from watchbill.fold.alerts.outbox import Backlog, BacklogState, Outbox, Refusal
from watchbill.fold.alerts.sinks import Sink, SinkKind, require_room, sink_name
from watchbill.fold.errors import AlreadyExists, BadInput, NotFound, Unreadable
from watchbill.fold.names import agent_name, identity, same, team_name
from watchbill.fold.roles.role import Role
from watchbill.repository import layout
from watchbill.repository.audit import audit_write
from watchbill.repository.context import Context
from watchbill.repository.incidents import open_alerted
from watchbill.repository.layout import Partition
from watchbill.repository.outboxes import outbox_or_new, outbox_write, sink_of, stored_backlog
from watchbill.repository.records import (
    due_pages,
    encode,
    if_readable,
    retrying,
    scan,
    unless_damaged,
    version_of,
)
from watchbill.repository.sinks import EMAIL_SINK, Sinks, forget_pace, load_sinks
from watchbill.sinks.address import Address, target_of
from watchbill.store.protocol import Delete, Item, Key, Put, Write
from watchbill.store.vault import Vault

TEST_NAME = "watchbill-test"


class SinkReport(msgspec.Struct, frozen=True, kw_only=True):
    """Of a sink that is damaged, or gone but for its alerts, only the name is known."""

    name: str
    kind: SinkKind | None = None
    target: str | None = None
    team: str | None = None
    maintainer: str | None = None
    # `ok`, `removed`, or the worst standing of the sink and its backlogs.
    state: str = "ok"
    error: str | None = None
    backlogs: tuple[Backlog, ...] = ()


def add_sink(
    ctx: Context,
    vault: Vault,
    name: str,
    kind: SinkKind,
    address: Address,
    *,
    team: str | None = None,
    maintainer: str | None = None,
    replacing: bool = False,
) -> SinkReport:
    """A sink that is replaced keeps its outboxes."""
    sink = Sink(
        name=sink_name(name),
        kind=kind,
        target=target_of(kind, address),
        team=None if team is None else team_name("team", team),
        maintainer=None if maintainer is None else agent_name("maintainer", maintainer),
        revision=ctx.new_id(),
    )
    key = layout.sink_key(sink.name)
    if key.sort == EMAIL_SINK:
        raise BadInput(f"{EMAIL_SINK} is reserved for the stack's AlertEmail; pick another name")

    def attempt() -> None:
        item, sinks = ctx.store.get(key), load_sinks(ctx)
        if item and not replacing:
            raise AlreadyExists(f"sink {sink.name} exists; add --replace to change it")
        require_room((sinks.named | {key.sort: sink}).values())
        if item:
            _require_same_audience(ctx, sink)
        # The secret is stored first, because it does nothing without its record.
        if kind is not SinkKind.SNS:
            secret = msgspec.json.encode(replace(address, revision=sink.revision))
            vault.put(key.sort, secret.decode())
        elif item and _may_have_secret(sinks, key.sort):
            vault.delete(key.sort)
        entries = _audit(ctx, "sinks add", sink.name, sinks.named.get(key.sort), sink)
        ctx.store.commit([Put(key, encode(sink), version_of(item)), *entries])

    retrying(ctx, attempt)
    _queue_open_incidents(ctx, sink)
    return _report(sink)


def _audit(ctx: Context, action: str, name: str, old: Sink | None, new: Sink | None) -> list[Put]:
    """An entry for each team that the sink served or serves. No team learns another's name."""
    sinks = [sink for sink in (old, new) if sink]
    teams = {identity(sink.team or ""): sink.team for sink in sinks} or {"": None}

    def values(sink: Sink | None, team: str | None) -> dict[str, object]:
        if sink is None or not same(sink.team or "", team or ""):
            return {}
        shown: dict[str, object] = {
            "kind": sink.kind,
            "target": sink.target,
            "team": sink.team or "every team",
            "maintainer": sink.maintainer,
        }
        # A new address may have the same host, and it is secret.
        return shown | ({"address": "replaced"} if old and sink is new else {})

    return [
        audit_write(ctx, team, action, name, values(old, team), values(new, team))
        for team in teams.values()
    ]


def _require_same_audience(ctx: Context, sink: Sink) -> None:
    """What waits for the old sink must not go to people whom it was never for."""
    keys = [key for key in _outboxes(ctx, None) if sink_of(key) == identity(sink.name)]
    for item in filter(None, ctx.each(ctx.store.get, keys)):
        outbox = if_readable(item, Outbox)
        alerts = (*outbox.pending, *(each.alert for each in outbox.failed)) if outbox else ()
        if not all(map(sink.hears, alerts)):
            raise BadInput(
                f"alerts of another team or maintainer still wait for sink {sink.name}; keep its "
                f"--team and --maintainer, or drop them with `watchbill sinks remove {sink.name}`"
            )


def list_sinks(ctx: Context, team: str | None = None) -> list[SinkReport]:
    sinks = load_sinks(ctx)
    backlogs = defaultdict(list)
    for item in filter(None, ctx.each(ctx.store.get, _outboxes(ctx, team))):
        backlogs[sink_of(item.key)].append(stored_backlog(item))
    serving = (name for name, sink in sinks.named.items() if team is None or sink.serves(team))
    reports = []
    for name in sorted({*serving, *sinks.damaged, *backlogs}):
        worst = max(
            backlogs[name], key=lambda b: list(BacklogState).index(b.standing), default=None
        )
        if name in sinks.damaged:
            report = SinkReport(name=name, state=BacklogState.DAMAGED, error=sinks.damaged[name])
        elif name not in sinks.named:
            report = SinkReport(name=name, state="removed", error="alerts still wait for it")
        elif worst:
            report = replace(_report(sinks.named[name]), state=worst.standing, error=worst.error)
        else:
            report = _report(sinks.named[name])
        reports.append(replace(report, backlogs=tuple(backlogs[name])))
    return reports


def try_sink(ctx: Context, name: str) -> Refusal | None:
    """Send an alert that is about nothing, and store nothing."""
    sinks, name = load_sinks(ctx), identity(sink_name(name))
    if name in sinks.damaged:
        raise Unreadable(f"{sinks.damaged[name]}; add it again with --replace")
    if name not in sinks.named:
        raise _no_sink(name)
    sink = sinks.named[name]
    alert = Alert(
        id=alert_id(TEST_NAME, TEST_NAME, ctx.new_id()),
        kind=TEST,
        team=sink.team or TEST_NAME,
        role=TEST_NAME,
        at=ctx.clock(),
        recipients=(sink.maintainer or ctx.fallback,),
        detail=sink.name,
    )
    return ctx.send(sink, [alert])


def remove_sink(ctx: Context, vault: Vault, name: str) -> int:
    """Returns how many outboxes went with it. If it fails part of the way, run it again."""
    sinks, name, outboxes = _with_outboxes(ctx, name, None)
    if name == EMAIL_SINK and name in sinks.named:
        raise BadInput(
            f"{EMAIL_SINK} is the stack's own; deploy with an empty AlertEmail to end it"
        )
    if _may_have_secret(sinks, name):
        vault.delete(name)
    entries = _audit(ctx, "sinks remove", name, sinks.named.get(name), None)
    ctx.store.commit([Delete(layout.sink_key(name), None), *entries])
    ctx.each(lambda key: ctx.store.commit([Delete(key, None)]), outboxes)
    forget_pace(ctx, name)
    return len(outboxes)


def retry_sink(ctx: Context, name: str, team: str | None = None) -> int:
    """Make all that failed due now. Returns how many outboxes that touched."""

    def write(item: Item) -> Write | None:
        outbox = if_readable(item, Outbox)
        if outbox is None or not outbox.failing:
            return None
        return outbox_write(rules.retry(outbox, ctx.clock()), item.version)

    touched = _change_outboxes(ctx, "sinks retry", name, team, write)
    forget_pace(ctx, sink_name(name))
    return touched


def dismiss_sink(ctx: Context, name: str, team: str | None = None) -> int:
    """Forget dead letters and damaged outboxes. Alerts that are still being tried stay."""

    def write(item: Item) -> Write | None:
        if (outbox := unless_damaged(item, Outbox)) is None:
            return Delete(item.key, item.version)
        return (
            outbox_write(rules.dismiss(outbox), item.version) if outbox.has_dead_letters else None
        )

    return _change_outboxes(ctx, "sinks dismiss", name, team, write)


def _change_outboxes(
    ctx: Context,
    action: str,
    name: str,
    team: str | None,
    write_for: Callable[[Item], Write | None],
) -> int:
    def attempt(key: Key) -> bool:
        item = ctx.store.get(key)
        if write := item and write_for(item):
            new = {"alerts_of": layout.parts(key)[0]}
            entry = audit_write(ctx, layout.team_of(key), action, sink_of(key), new=new)
            ctx.store.commit([write, entry])
        return bool(write)

    _, _, outboxes = _with_outboxes(ctx, name, team)
    return sum(ctx.each(lambda key: retrying(ctx, lambda: attempt(key)), outboxes))


def _with_outboxes(ctx: Context, name: str, team: str | None) -> tuple[Sinks, str, list[Key]]:
    """All sinks, and this one's identity and outboxes. A removed sink may still have some."""
    name, sinks = identity(sink_name(name)), load_sinks(ctx)
    outboxes = [key for key in _outboxes(ctx, team) if same(sink_of(key), name)]
    if not (outboxes or name in sinks.named or name in sinks.damaged):
        raise _no_sink(name)
    return sinks, name, outboxes


def _outboxes(ctx: Context, team: str | None) -> list[Key]:
    if team is not None:
        partition = Partition.OUTBOX.of(team_name("team", team))
        return [item.key for item in scan(ctx.store, partition)]
    pages = [*due_pages(ctx, layout.OUTBOX_QUEUE), *due_pages(ctx, layout.SUPPRESSED_QUEUE)]
    return sorted({entry.key for page in pages for entry in page})


def _may_have_secret(sinks: Sinks, name: str) -> bool:
    return name in sinks.damaged or (name in sinks.named and sinks.named[name].kind != SinkKind.SNS)


def _report(sink: Sink) -> SinkReport:
    return msgspec.convert(sink, SinkReport, from_attributes=True)


def _no_sink(name: str) -> NotFound:
    return NotFound(f"no sink {name}; `watchbill sinks list` shows them")


def _queue_open_incidents(ctx: Context, sink: Sink) -> None:
    """Tell a new sink of the incidents that are open. The next sweep delivers them."""
    public_url = load_sinks(ctx).public_url

    def attempt(role_key: Key) -> None:
        if (item := ctx.store.get(role_key)) is None:
            return
        alerted = open_alerted(ctx, item)
        change = alerted.change
        missed = [
            replace(each, public_url=public_url) for each in missed_by(sink, change, ctx.fallback)
        ]
        if not missed:
            return
        team, role = change.role.team, change.role.name
        stored = ctx.store.get(layout.outbox_key(team, role, sink.name))
        outbox = rules.catch_up(outbox_or_new(stored, team, role, sink.name), missed, ctx.clock())
        # It is stored with the role, so that it cannot follow a recovery that a sweep has sent.
        alerted.writes.append(outbox_write(outbox, version_of(stored)))
        alerted.commit(ctx)

    partitions = [Partition.ROLE.of(sink.team)] if sink.team else ctx.store.partitions()
    for partition in (each for each in partitions if layout.row_of(each) is Partition.ROLE):
        keys = [item.key for item in scan(ctx.store, partition) if _may_have_incidents(item)]
        ctx.each(lambda key: retrying(ctx, partial(attempt, key)), keys)


def _may_have_incidents(item: Item) -> bool:
    role = if_readable(item, Role)
    return role is None or bool(role.incidents or role.unread_import)
