"""`check`: is a team healthy? For CI and for monitors."""

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import verb
from watchbill.cli.terminal.github import WorkflowStep, github_option, markdown_table
from watchbill.cli.terminal.output import TROUBLE, finish, problem, warn
from watchbill.fold.alerts import health as rules
from watchbill.fold.alerts.health import Finding, Health, TeamSnapshot
from watchbill.fold.errors import WatchbillError
from watchbill.fold.names import role_name, team_name


@verb()
@click.argument("team")
@click.option("--require", multiple=True, metavar="ROLE", help="Must be HELD now. Repeatable.")
@github_option
def check(team: str, require: tuple[str, ...], github: bool, as_json: bool) -> None:
    """Say whether a team is healthy. Exits 0 if so, 3 if not, and 1 if that cannot be told."""
    step = WorkflowStep(github, as_json)
    with step.reporting_failure("Watchbill could not tell if the team is healthy", _not_known):
        required = [role_name("--require", name) for name in require]
        found = read_snapshot(CommandClient(), team)
    health = rules.check(found, required)
    if github:
        _report(step, found, health)
    else:
        warn(map(spelled, health.warnings))
    step.answer(health, _headline(health), *(f"  {spelled(each)}" for each in health.problems))
    finish(exit_code(health))


def read_snapshot(client: CommandClient, team: str) -> TeamSnapshot:
    team = team_name("team", team)
    roles, backlogs = tuple(client.roles(team)), tuple(client.backlogs(team))
    return TeamSnapshot(team=team, roles=roles, backlogs=backlogs, watch=client.watch(team))


def spelled(finding: Finding) -> str:
    return f"{finding.detail}; {finding.fix}"


def verdict(health: Health) -> str:
    if health.healthy:
        return "healthy"
    return f"{'unhealthy' if health.known else 'could not tell'}, {len(health.problems)} problem(s)"


def exit_code(health: Health) -> int:
    return 0 if health.healthy else TROUBLE if health.known else 1


def _not_known(error: WatchbillError) -> dict[str, object]:
    return {"healthy": False, "problems": 1, "json": problem(error)}


def _headline(health: Health) -> str:
    return f"team/{health.team}: {verdict(health)} ({health.checked} role(s) checked)"


def _report(step: WorkflowStep, found: TeamSnapshot, health: Health) -> None:
    for level, findings in (("error", health.problems), ("warning", health.warnings)):
        for each in findings:
            step.annotate(level, spelled(each), title=f"Watchbill: team/{health.team}")
    findings = (*health.problems, *health.warnings)
    step.summarise(
        f"Watchbill: {_headline(health)}",
        markdown_table(("Level", "Finding", "Fix"), ((f.level, f.detail, f.fix) for f in findings)),
        markdown_table(
            ("Role", "Status", "Holders", "Maintainer"),
            (
                (role.role, role.status, ", ".join(role.fresh_holders or ()), role.maintainer)
                for role in found.roles
            ),
        ),
    )
    step.output({"healthy": health.healthy, "problems": len(health.problems), "json": health})
