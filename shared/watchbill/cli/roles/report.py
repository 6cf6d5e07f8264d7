"""`report`: how well each role was attended."""

import csv
import io
import math
import re

import click
import msgspec

from watchbill.cli.client import CommandClient
from watchbill.cli.options import team_argument, verb
from watchbill.cli.terminal.output import finish, printable, say, say_json, warn
from watchbill.cli.terminal.tables import table
from watchbill.fold.errors import BadInput
from watchbill.fold.roles.coverage import Coverage
from watchbill.fold.roles.role import Status
from watchbill.fold.times import spell_duration, stamp

# This finds where a spreadsheet would start a formula. Many locales split cells at a semicolon.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[-=+@＝＋－＠])')


@verb(team_argument)
@click.option(
    "--since", default="7d", show_default=True, metavar="D|TIME", help="Where the window starts."
)
@click.option("--until", metavar="D|TIME", help="Where the window ends. Default: now.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe in a spreadsheet.")
def report(team: str, since: str, until: str | None, as_csv: bool, as_json: bool) -> None:
    """Say how well each role was covered. Exits 1 if any of that is unknown."""
    if as_csv and as_json:
        raise BadInput("--csv and --json contradict each other; give one")
    rows = CommandClient().report(team, since=since, until=until)
    warn(warning for row in rows for warning in row.warnings)
    if as_json:
        say_json(rows)
    elif as_csv:
        click.echo(_csv(rows).encode(), nl=False)
    elif rows:
        _say_table(rows)
    else:
        say(f"team/{team} has no roles; `watchbill roles define` makes one")
    finish(1 if any(map(_unknown, rows)) else 0)


def _unknown(row: Coverage) -> bool:
    return bool(row.unknown_seconds) or row.status is Status.UNKNOWN


def _say_table(rows: list[Coverage]) -> None:
    say(f"team/{rows[0].team} from {stamp(rows[0].since)} to {stamp(rows[0].until or rows[0].at)}")
    header = ("ROLE", "NOW", "HELD", "VACANCIES", "LONGEST GAP", "INCIDENTS", "PAGES", "TO RECOVER")
    click.echo(table((*header, "HOLDERS"), map(_table_row, rows), colour=1))
    if scheduled := [row for row in rows if row.runs_missed is not None]:
        columns = ("RUNS OF", "ON TIME", "LATE", "FAILED", "MISSED", "MEAN TIME", "LONGEST")
        click.echo("\n" + table(columns, map(_runs_row, scheduled)))


def _runs_row(row: Coverage) -> tuple[object, ...]:
    counts = (row.runs_on_time, row.runs_late, row.runs_failed, row.runs_missed)
    lengths = (row.mean_run_seconds, row.longest_run_seconds)
    return row.role, *counts, *(each and spell_duration(each) for each in lengths)


def _table_row(row: Coverage) -> tuple[object, ...]:
    recovery = row.mean_recovery_seconds
    # A role with a schedule is not meant to be held for long, so its share would mislead.
    share = row.coverage if row.runs_missed is None else None
    return (
        row.role,
        row.status,
        "unknown" if _unknown(row) else _percent(share),
        row.vacancies,
        spell_duration(row.longest_gap_seconds) if row.longest_gap_seconds else None,
        row.incidents,
        row.pages,
        None if recovery is None else spell_duration(recovery),
        ", ".join(row.holders or ()),
    )


def _percent(share: float | None) -> str | None:
    """The share is rounded down, so that only a role with no gap shows 100%."""
    return None if share is None else f"{math.floor(round(share * 1000, 9)) / 10:.1f}%"


def _csv(rows: list[Coverage]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(Coverage.__struct_fields__)
    writer.writerows(map(_cell, msgspec.to_builtins(row).values()) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list | tuple):
        value = "; ".join(value)
    return _FORMULA.sub(r"\1'", printable(value)) if isinstance(value, str) else value
