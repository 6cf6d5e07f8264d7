"""`file download`, `upload`, `list` and `delete`."""

from pathlib import Path
from typing import BinaryIO

import click

from watchbill.cli.client import CommandClient
from watchbill.cli.options import verb
from watchbill.cli.terminal.output import answer, say_exactly, say_json, warn
from watchbill.documents.disk import is_folder, read_stream, shown
from watchbill.documents.paths import Kind, file_at, folder_at, split_team
from watchbill.documents.role_document import read_config
from watchbill.fold.errors import BadInput

path_argument = click.argument("path")


@click.group()
def file() -> None:
    """Read and write a team's records as files.

    A path looks like team/TEAM/roles/ROLE.md.
    """


@verb(path_argument, of=file)
@click.argument("dest", required=False)
def download(path: str, dest: str | None, as_json: bool) -> None:
    """Save a file as DEST, by default under its own name. With -, print it."""
    team, rest = split_team(path)
    found = CommandClient().file(team, rest)
    if dest == "-" or (as_json and dest is None):
        if as_json:
            say_json(found)
        else:
            say_exactly(found.text)
        return
    target = Path(dest or ".")
    if is_folder(target) or (dest and dest.endswith("/")):
        target /= rest.rpartition("/")[2]
    try:
        target.write_bytes(found.text.encode())
    except OSError as error:
        raise BadInput(f"{shown(target)} cannot be written: {error.strerror}") from None
    answer(as_json, found, f"downloaded {found.path} to {target}")


@verb(of=file)
@click.argument("src", type=click.File("rb"))
@path_argument
def upload(src: BinaryIO, path: str, as_json: bool) -> None:
    """Store the file SRC, or stdin for -, as PATH or in the folder PATH."""
    team, rest = split_team(path)
    if folder_at(rest.rstrip("/")) and src.name != "<stdin>":
        rest = f"{rest.rstrip('/')}/{Path(src.name).name}"
    text = read_stream(src, src.name)
    if (place := file_at(rest)) and place.kind is Kind.ROLE:
        # The service would refuse a bad document too, but without the file's own name.
        read_config(text, src.name)
    change = CommandClient().file_upload(team, rest, text)
    warn(change.warnings)
    answer(as_json, change, f"uploaded {change.path}")


@verb(path_argument, of=file)
def list_(path: str, as_json: bool) -> None:
    """List a folder. The names of folders end with a slash."""
    team, rest = split_team(path)
    entries = CommandClient().files(team, rest)
    answer(as_json, entries, *(entry.name for entry in entries))


@verb(path_argument, of=file)
def delete(path: str, as_json: bool) -> None:
    """Delete a file. A lease is released; a role's document takes the role's leases with it."""
    team, rest = split_team(path)
    change = CommandClient().file_delete(team, rest)
    answer(as_json, change, f"deleted {change.path}")
