"""`sinks add`, `list`, `test`, `remove`, `retry` and `dismiss`."""

import sys
from collections.abc import Iterator
from typing import Any

import click
import msgspec

from watchbill.cli.client import CommandClient
from watchbill.cli.options import verb
from watchbill.cli.terminal.output import answer, finish, note, say, say_json, warn
from watchbill.cli.terminal.tables import table
from watchbill.client.settings import operator_deployment
from watchbill.fold.alerts.outbox import BacklogState
from watchbill.fold.alerts.sinks import SinkKind
from watchbill.fold.errors import BadInput, WatchbillError
from watchbill.fold.times import stamp
from watchbill.service.alerts import sinks as managing
from watchbill.service.alerts.sinks import SinkReport
from watchbill.sinks.address import URL_BYTES, checked_address

name_argument = click.argument("name")
team_option = click.option("--team", metavar="TEAM", help="Only this team's alerts.")


@click.group()
def sinks() -> None:
    """Manage sinks: the places where alerts are sent, such as Slack.

    Needs the database itself: $WATCHBILL_TABLE, or the $WATCHBILL_HOME of `serve`.
    """


@verb(name_argument, of=sinks)
@click.option(
    "--kind",
    required=True,
    type=click.Choice(SinkKind, case_sensitive=False),
    help="What receives the alerts.",
)
@click.option(
    "--url",
    metavar="URL",
    envvar="WATCHBILL_SINK_URL",
    help="For sns, the topic's ARN. For github, the API of GitHub Enterprise. For apprise, "
    "an Apprise URL. - reads a line of stdin. Default: $WATCHBILL_SINK_URL.",
)
@click.option(
    "--secret",
    "--routing-key",
    metavar="SECRET",
    envvar="WATCHBILL_SINK_SECRET",
    help="A webhook's signing secret, made for you if left out, PagerDuty's routing key, "
    "or a GitHub token. - reads a line of stdin. Default: $WATCHBILL_SINK_SECRET.",
)
@click.option(
    "--repository", metavar="OWNER/NAME", default="", help="For github: where the workflow is."
)
@click.option("--workflow", metavar="FILE", default="", help="For github: the workflow to start.")
@click.option(
    "--ref", metavar="REF", default="", help="For github: its branch or tag. Default: main."
)
@team_option
@click.option(
    "--maintainer",
    metavar="NAME",
    help="Only the alerts that go to this name, at any step of a chain.",
)
@click.option(
    "--replace", "replacing", is_flag=True, help="Overwrite a sink, and keep what waits for it."
)
def add(
    name: str, kind: SinkKind, url: str | None, secret: str | None, as_json: bool, **options: Any
) -> None:
    """Add a sink. It hears of the incidents that are open, and of all later ones."""
    deployment = operator_deployment("sinks")
    workflow = {key: options.pop(key) for key in ("repository", "workflow", "ref")}
    address = checked_address(kind, _given("url", url), _given("secret", secret), **workflow)
    ctx, vault = deployment.service.context, deployment.vault
    added = managing.add_sink(ctx, vault, name, kind, address, **options)
    shown, lines = msgspec.structs.asdict(added), [f"added {added.name} ({kind}, {added.target})"]
    if kind is SinkKind.WEBHOOK and secret is None:
        shown["secret"] = address.secret
        lines.append(f"signing secret, shown only now: {address.secret}")
    answer(as_json, shown, *lines)
    if (team := options["team"]) and not CommandClient(backend=deployment.service).has_roles(team):
        warn([f"team/{team} has no roles, so this sink hears nothing yet; check the name"])
    note(f"try it with `watchbill sinks test {added.name}`")


def _given(field: str, value: str | None) -> str | None:
    """`-` keeps a secret out of the shell's history and the list of processes."""
    if value != "-":
        return value
    if sys.stdin.isatty():
        return str(click.prompt(field, hide_input=True, err=True))
    try:
        return sys.stdin.buffer.readline(2 * URL_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{field} on stdin is not UTF-8 text; save it as UTF-8") from None


@verb(team_option, of=sinks)
def list_(team: str | None, as_json: bool) -> None:
    """List the sinks, and what has not reached them. Exits 1 if a record is damaged."""
    found = managing.list_sinks(operator_deployment("sinks").service.context, team)
    if as_json:
        say_json(found)
    elif not found:
        say("no sinks, so alerts go only to inboxes; `watchbill sinks add` makes one")
    else:
        header = ("NAME", "KIND", "TARGET", "TEAM", "MAINTAINER", "STATE", "WHY")
        rows = ((s.name, s.kind, s.target, s.team, s.maintainer, s.state, s.error) for s in found)
        click.echo(table(header, rows))
        for sink in found:
            for line in _backlog_lines(sink):
                say(line)
    finish(1 if any(each.state == BacklogState.DAMAGED for each in found) else 0)


def _backlog_lines(sink: SinkReport) -> Iterator[str]:
    for each in sink.backlogs:
        facts = [
            each.failed and f"{each.failed} given up on",
            each.pending and f"{each.pending} pending",
            each.next_attempt and f"next try at {stamp(each.next_attempt)}",
            each.error,
        ]
        said = "; ".join(str(fact) for fact in facts if fact)
        yield f"{sink.name}: {each.role} in team/{each.team}: {each.standing}; {said}"
    standings = {each.standing for each in sink.backlogs}
    if sink.kind is None:
        yield f"add {sink.name} again with --replace, or run `watchbill sinks remove {sink.name}`"
    elif standings & {BacklogState.FAILED, BacklogState.DAMAGED}:
        yield f"run `watchbill sinks retry {sink.name}`, or `watchbill sinks dismiss {sink.name}`"


@verb(name_argument, of=sinks)
def test(name: str, as_json: bool) -> None:
    """Send a test alert from this machine. Exits 1 if the sink does not take it.

    For a github sink it tries the token and finds the workflow, and starts nothing.
    """
    if refusal := managing.try_sink(operator_deployment("sinks").service.context, name):
        raise WatchbillError(
            f"sink {name} did not take the test: {refusal.error}", name=name, delivered=False
        )
    answer(as_json, {"name": name, "delivered": True}, f"sink {name} took the test")


@verb(name_argument, of=sinks)
def remove(name: str, as_json: bool) -> None:
    """Remove a sink, its secret, and the alerts that wait for it."""
    deployment = operator_deployment("sinks")
    roles = managing.remove_sink(deployment.service.context, deployment.vault, name)
    dropped = f", and its undelivered alerts about {roles} role(s)" if roles else ""
    answer(as_json, {"name": name, "removed": True, "roles": roles}, f"removed {name}{dropped}")


@verb(name_argument, team_option, of=sinks)
def retry(name: str, team: str | None, as_json: bool) -> None:
    """Have the next sweep send all that a sink failed to take."""
    roles = managing.retry_sink(operator_deployment("sinks").service.context, name, team)
    line = f"queued alerts about {roles} role(s) for {name}; `watchbill escalate` sends them now"
    answer(
        as_json, {"name": name, "roles": roles}, line if roles else f"nothing to retry on {name}"
    )


@verb(name_argument, team_option, of=sinks)
def dismiss(name: str, team: str | None, as_json: bool) -> None:
    """Forget the alerts that were given up on, or are damaged, without sending them."""
    roles = managing.dismiss_sink(operator_deployment("sinks").service.context, name, team)
    line = f"dismissed the failures of {name} about {roles} role(s)"
    answer(as_json, {"name": name, "roles": roles}, line)
