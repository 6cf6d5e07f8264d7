"""`escalate`: one sweep, now."""

from collections.abc import Iterator

import click
from msgspec.structs import replace

from watchbill.cli.alerts.check import spelled
from watchbill.cli.client import CommandClient
from watchbill.cli.options import Duration, verb
from watchbill.cli.terminal.github import WorkflowStep, github_option, markdown_table
from watchbill.cli.terminal.output import TROUBLE, finish
from watchbill.fold.alerts.chain import who_was_paged
from watchbill.fold.alerts.conditions import VACANT
from watchbill.fold.alerts.health import schedule_finding
from watchbill.fold.alerts.heartbeat import Source
from watchbill.fold.errors import BadInput, NotFound
from watchbill.fold.names import team_name
from watchbill.operations.sweep import Escalated, Paged, SweepReply

OUTPUTS = ("escalated", "unknown", "undelivered")


@verb()
@click.argument("team", required=False)
@click.option("--dry-run", is_flag=True, help="Say what is due, and write and send nothing.")
@click.option("--every", type=Duration(), help="This is the scheduled sweep, run this often.")
@click.option(
    "--source",
    type=click.Choice(["manual", "github"]),
    help="What `doctor` lists this sweep under. Default: manual.",
)
@click.option(
    "--require-schedule", is_flag=True, help="Exit 3 if the scheduled sweep is quiet or never ran."
)
@github_option
def escalate(
    team: str | None,
    dry_run: bool,
    every: float | None,
    source: str | None,
    require_schedule: bool,
    github: bool,
    as_json: bool,
) -> None:
    """Sweep once: find overdue roles, and send the alerts that are due.

    Exits 3 if only part of that succeeded.
    """
    step = WorkflowStep(github, as_json)
    with step.reporting_failure("Watchbill could not sweep", lambda _: dict.fromkeys(OUTPUTS)):
        if every and (source or require_schedule):
            raise BadInput(
                "--every makes this the scheduled sweep, which cannot be another or watch itself; "
                "leave out --source and --require-schedule"
            )
        team = team and team_name("team", team)
        client, source = CommandClient(), Source.SCHEDULE if every else source
        reply = client.sweep(team, dry_run=dry_run, source=source, every=every)
        if team and not (reply.checked or reply.degraded):
            raise NotFound(f"team/{team} has no roles; check the name")
        if require_schedule and (quiet := schedule_finding(client.watch(team))):
            reply = replace(reply, errors=(*reply.errors, spelled(quiet)), degraded=True)
    if github:
        _report(step, reply)
    step.answer(reply, *findings(reply), _totals(reply))
    finish(TROUBLE if reply.degraded else 0)


def findings(reply: SweepReply) -> Iterator[str]:
    yield from _escalations(reply)
    yield from _faults(reply)


def _escalations(reply: SweepReply) -> Iterator[str]:
    action = "would escalate" if reply.dry_run else "escalated"
    for each in reply.escalated:
        yield f"{action} {each.role} -> {', '.join(each.recipients)}"
    action = "would page" if reply.dry_run else "paged"
    for page in _other_pages(reply):
        whom = who_was_paged(page.recipients, page.unreached)
        yield f"{action} {page.role} ({page.kind}) -> {whom}"


def _other_pages(reply: SweepReply) -> list[Paged]:
    """The pages of a sweep, less those that only repeat one of its escalations."""
    noticed = {(each.team, each.role, each.recipients) for each in reply.escalated}
    return [
        each
        for each in reply.paged
        if each.kind != VACANT.kind
        or each.unreached
        or (each.team, each.role, each.recipients) not in noticed
    ]


def _due(reply: SweepReply) -> list[Escalated | Paged]:
    return [*reply.escalated, *_other_pages(reply)]


def _faults(reply: SweepReply) -> Iterator[str]:
    for role in reply.unknown:
        yield f"cannot judge {role.role} in team/{role.team}: {role.error}"
    yield from reply.errors
    if reply.undelivered:
        yield f"{reply.undelivered} undelivered; `watchbill sinks list` says why"
    if not reply.complete:
        yield "ran out of time; the next sweep goes on from here"


def _totals(reply: SweepReply) -> str:
    return f"{reply.checked} checked, {len(_due(reply))} due, {reply.delivered} sent to sinks"


def _report(step: WorkflowStep, reply: SweepReply) -> None:
    for line, each in zip(_escalations(reply), _due(reply), strict=True):
        step.annotate("warning", line, title=f"Watchbill: team/{each.team}")
    for line in _faults(reply):
        step.annotate("error", line, title="Watchbill: degraded sweep")
    step.summarise(
        f"Watchbill sweep: {'degraded, ' if reply.degraded else ''}{_totals(reply)}",
        markdown_table(("Problem",), ((line,) for line in _faults(reply))),
        markdown_table(
            ("Team", "Role", "Goes to"),
            ((each.team, each.role, ", ".join(each.recipients)) for each in _due(reply)),
        ),
    )
    counts = (len(reply.escalated), len(reply.unknown), reply.undelivered)
    step.output(dict(zip(OUTPUTS, counts, strict=True)))
