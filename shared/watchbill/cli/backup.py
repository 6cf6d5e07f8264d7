"""`backup` and `restore`."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from watchbill.cli.options import Duration, verb
from watchbill.cli.terminal.output import answer, note, warn
from watchbill.client.settings import operator_deployment
from watchbill.documents.disk import some
from watchbill.fold.errors import BadInput
from watchbill.fold.limits import HOLD_TTL_SECONDS
from watchbill.fold.times import stamp
from watchbill.repository.context import Context
from watchbill.service import backup as backups


@verb(click.argument("dest", type=click.Path(dir_okay=False, allow_dash=True)))
def backup(dest: str, as_json: bool) -> None:
    """Write this machine's store, keys, sinks and secrets to one private file, or to stdout (-)."""
    if dest != "-":
        saved = backups.back_up(*_this_machine(), Path(dest).resolve())
        answer(as_json, saved, f"backed up {_counts(saved)} to {dest}")
    elif as_json or sys.stdout.isatty():
        raise BadInput(
            "- writes a zip to stdout; send that to a file or pipe, and leave out --json"
        )
    else:
        saved = _back_up_to_stdout()
        note(f"backed up {_counts(saved)} to stdout")
    _warn_of_sinks(saved)


def _back_up_to_stdout() -> backups.Contents:
    with TemporaryDirectory(prefix="watchbill-") as folder:
        saved = backups.back_up(*_this_machine(), packed := Path(folder, "backup.zip"))
        output = sys.stdout.buffer
        if stat.S_ISREG(os.fstat(output.fileno()).st_mode):
            # The shell made the file, and it is about to hold secrets.
            os.fchmod(output.fileno(), 0o600)
        with packed.open("rb") as file:
            shutil.copyfileobj(file, output)
        output.flush()
    return saved


@verb(click.argument("src", type=click.Path(exists=True, dir_okay=False, path_type=Path)))
@click.option("--replace", is_flag=True, help="Restore over a store with data, and keep it aside.")
@click.option(
    "--longest-ttl",
    type=Duration(),
    default=f"{HOLD_TTL_SECONDS:g}s",
    show_default=True,
    help="The longest --ttl of a hold that may have begun since the backup. Seats wait this long.",
)
def restore(src: Path, replace: bool, longest_ttl: float, as_json: bool) -> None:
    """Put a backup in $WATCHBILL_HOME. A running `serve` follows."""
    done = backups.restore(*_this_machine(), src, replacing=replace, longest_ttl=longest_ttl)
    lines = [f"the store that it replaced is in {done.kept_aside}"] if done.kept_aside else []
    if until := done.seats_wait_until:
        lines.append(
            "holds that began after the backup may still run, so no exclusive role or pool is "
            f"granted before {stamp(until)}"
        )
        lines.append(
            "a page that was sent since the backup may get no recovery; look at your pager"
        )
    answer(as_json, done, f"restored {_counts(done)} as of {stamp(done.taken_at)}", *lines)
    _warn_of_sinks(done)
    warn(_undone(done.undone) if done.undone else ())
    if ids := ", ".join(done.unchecked_keys):
        warn([f"these keys work, so revoke again any that was revoked after the backup: {ids}"])
    if ids := ", ".join(done.dropped_keys):
        warn([f"these keys are not in the backup, and no longer work: {ids}"])


def _undone(undone: backups.Undone) -> Iterator[str]:
    if undone.roles:
        yield f"later changes to these roles are undone: {some(undone.roles)}"
    if undone.sinks:
        yield f"later changes to these sinks are undone: {some(undone.sinks)}"
    if undone.messages:
        yield f"{undone.messages} message(s) that came after the backup are only in the old store"
    if undone.damaged:
        yield "part of the old store is damaged, so more may be undone than is listed"


def _this_machine() -> tuple[Context, Path]:
    deployment = operator_deployment("backups")
    if not isinstance(deployment.place, Path):
        raise BadInput(
            "backup and restore are for one machine, and WATCHBILL_TABLE is set; a stack's table "
            "has point-in-time recovery instead"
        )
    return deployment.service.context, deployment.place


def _counts(contents: backups.Contents) -> str:
    return f"{contents.roles} role(s), {contents.keys} key(s) and {contents.sinks} sink(s)"


def _warn_of_sinks(contents: backups.Contents) -> None:
    warn(
        f"sink {name} has no usable secret; run `watchbill sinks add {name} --replace`"
        for name in contents.sinks_without_secret
    )
