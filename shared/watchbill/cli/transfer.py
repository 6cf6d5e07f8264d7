"""`import` and `export`."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain
from pathlib import Path

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import Duration, team_argument, verb
from watchbill.cli.terminal.output import TROUBLE, answer, finish, note, printable, warn
from watchbill.documents.disk import shown
from watchbill.fold.errors import NotFound, TooLarge
from watchbill.fold.limits import HOLD_TTL_SECONDS
from watchbill.fold.times import stamp
from watchbill.operations.batches import batches
from watchbill.operations.transfer import ExportRow, Imported, ImportOutcome, TransferRecord
from watchbill.transfer.folders import exporting
from watchbill.transfer.folders.reader import TeamFolder, team_folders

dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what it would do. Writes nothing."
)


@verb()
@click.argument("directory", metavar="DIR", type=click.Path(True, file_okay=False, path_type=Path))
@click.option(
    "--longest-ttl",
    type=Duration(),
    default=f"{HOLD_TTL_SECONDS:g}s",
    show_default=True,
    help="The longest --ttl of a hold on the store that was exported. Seats wait this long.",
)
@click.option("--no-holds", is_flag=True, help="No hold runs on that store, so wait for none.")
@dry_run_option
def import_(
    directory: Path, longest_ttl: float, no_holds: bool, dry_run: bool, as_json: bool
) -> None:
    """Bring in the teams under DIR/team/. Safe to run again. Exits 3 if a file was not usable."""
    folders = [TeamFolder(each, 0 if no_holds else longest_ttl) for each in team_folders(directory)]
    client, waits = CommandClient(), list[datetime]()
    outcomes: Counter[str] = Counter()
    warnings: dict[str, None] = {}
    for folder in folders:
        for record, result in _import(client, folder, dry_run):
            outcomes[result.fate] += 1
            waits += filter(None, [result.seats_wait_until])
            notes = [f"{record.path}: {each}" for each in result.notes]
            if result.fate is ImportOutcome.UNUSABLE:
                folder.unusable += notes
            else:
                warnings |= dict.fromkeys(notes)
        warnings |= dict.fromkeys(folder.warnings)
    teams, files = [each.team for each in folders], sum(each.files for each in folders)
    not_ours = sum(each.not_ours for each in folders)
    unusable = list(dict.fromkeys(each for folder in folders for each in folder.unusable))
    # These count records, and a role with its leases is one.
    counts = {name: outcomes[name] for name in ("added", "updated", "unchanged", "kept")}
    report = {"teams": teams, "dry_run": dry_run, "files": files, **counts, "not_ours": not_ours}
    warn(warnings)
    for problem in unusable:
        note(f"not used: {problem}")
    names = ", ".join(f"team/{team}" for team in teams)
    until = max(waits, default=None)
    waiting = f"  holds on the old store may still run, so {len(waits):,} role(s) grant no seat"
    answer(
        as_json,
        report | {"seats_wait_until": until, "unusable": unusable, "warnings": list(warnings)},
        f"{'would import' if dry_run else 'imported'} {names} from {files:,} file(s)",
        "  records: {added:,} added, {updated:,} updated, {unchanged:,} unchanged, "
        "{kept:,} newer here".format_map(counts),
        f"  files: {len(unusable):,} not usable, {not_ours:,} not Watchbill's",
        *([f"{waiting} before {stamp(until)}"] if until else []),
    )
    finish(TROUBLE if unusable else 0)


def _import(
    client: CommandClient, folder: TeamFolder, dry_run: bool
) -> Iterator[tuple[TransferRecord, Imported]]:
    # The service's clock says which markers are in the future.
    now = client.import_(folder.team, (), dry_run=dry_run).at
    with _progress(f"importing team/{folder.team}", folder.files) as advance:
        for batch in chain(batches(folder.roles(now)), batches(folder.others())):
            try:
                results = client.import_(folder.team, batch, dry_run=dry_run).results
            except TooLarge as error:
                refused = Imported(fate=ImportOutcome.UNUSABLE, notes=(error.for_command(),))
                results = (refused,) * len(batch)
            yield from zip(batch, results, strict=True)
            advance(folder.files_read)


@verb(team_argument)
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@dry_run_option
def export(team: str, directory: Path, dry_run: bool, as_json: bool) -> None:
    """Write all of a team's records to DIR/team/TEAM/ as Markdown files."""
    rows = CommandClient().export_rows(team)
    first = next(rows, None)
    if first is None:
        raise NotFound(f"team/{team} has nothing to export; check the name")
    saved = first.piece and first.piece.role and first.piece.role.saved
    team = saved.role.team if saved else team
    with _progress(f"exporting team/{team}", None) as advance:

        def counted() -> Iterator[ExportRow]:
            for count, row in enumerate(chain([first], rows), 1):
                advance(count)
                yield row

        exported = exporting.export(team, counted(), directory, dry_run=dry_run)
    for problem in exported.unreadable:
        note(f"not exported: {problem}")
    folder, files = shown(exported.folder), exported.files
    report = {"team": team, "folder": folder, "dry_run": dry_run, "files": files}
    action = "would export" if dry_run else "exported"
    line = f"{action} team/{team} to {folder}: {files:,} file(s)"
    answer(as_json, report | {"unreadable": exported.unreadable}, line)
    finish(TROUBLE if exported.unreadable else 0)


@contextmanager
def _progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    # rich is slow to load, and only a terminal needs it.
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda done: bar.update(task, completed=done)
