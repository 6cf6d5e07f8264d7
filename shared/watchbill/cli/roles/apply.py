"""`roles apply`: make a team's roles match a folder of documents."""

import difflib
from itertools import pairwise
from pathlib import Path
from typing import Literal

import click
import msgspec

from watchbill.cli.client import CommandClient
from watchbill.cli.options import team_argument, verb
from watchbill.cli.terminal.output import TROUBLE, finish, note, say, say_json, say_text, warn
from watchbill.documents.disk import read_text, shown, some
from watchbill.documents.lint import LintLevel, lint, role_files
from watchbill.documents.paths import Kind
from watchbill.documents.role_document import outdated_keys, read_config, with_park
from watchbill.documents.subfolders import home_of
from watchbill.fold.errors import BadInput, NotFound, Unreadable
from watchbill.fold.names import identity, role_name
from watchbill.fold.notes import Remark
from watchbill.fold.roles.config import KEYS, Policy
from watchbill.fold.roles.status import RoleStatus
from watchbill.fold.times import stamp

Action = Literal["create", "update", "delete", "unchanged", "extra"]

_DONE = {"create": "created", "update": "updated", "delete": "deleted"}
# difflib is slow where many lines have changed, moved or are repeated.
_DIFF_LINES = 500


class PlannedChange(msgspec.Struct, frozen=True, kw_only=True):
    role: str
    action: Action
    diff: str = ""
    warnings: tuple[str, ...] = ()
    # Whose leases a deletion ends. It is null if the role cannot be read, so nobody can tell.
    holders: tuple[str, ...] | None = ()


@verb(team_argument)
@click.argument("directory", metavar="DIR", type=click.Path(True, file_okay=False, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show the difference and change nothing.")
@click.option(
    "--check", is_flag=True, help="As --dry-run, and exit 3 if the team differs from DIR."
)
@click.option("--prune", is_flag=True, help="Delete roles that have no document in DIR.")
@click.option("--force", is_flag=True, help="Let --prune delete a role that is held.")
def apply(
    team: str, directory: Path, dry_run: bool, check: bool, prune: bool, force: bool, as_json: bool
) -> None:
    """Create and update roles from the documents in DIR."""
    wanted, client, dry_run = _documents(directory), CommandClient(), dry_run or check
    # Every read comes before the first write, so a failed read changes nothing.
    roles = client.roles(team)
    stored = {identity(each.role): each for each in roles}
    steps = [
        _plan(client, team, role, text, stored.get(identity(role))) for role, text in wanted.items()
    ]
    named = set(map(identity, wanted))
    steps += [
        PlannedChange(
            role=each.role, action="delete", holders=each.fresh_holders, warnings=_stranding(each)
        )
        if prune
        else PlannedChange(role=each.role, action="extra")
        for each in roles
        if each.registered is not False and identity(each.role) not in named
    ]
    held = [step for step in steps if step.holders != ()]
    if held and not (force or dry_run):
        raise BadInput(
            f"--prune would delete {some([f'{step.role} ({_held(step)})' for step in held])},"
            " which stops their work; add --force, or wait until they are released",
            roles=[step.role for step in held],
        )
    for step in steps:
        if not dry_run and step.action in ("create", "update"):
            client.define(team, step.role, document=wanted[step.role])
        elif not dry_run and step.action == "delete":
            client.delete(team, step.role)
        warn(f"{step.role}: {warning}" for warning in step.warnings)
        if not as_json:
            _show(step, dry_run, force)
    differing = [step.role for step in steps if check and step.action != "unchanged"]
    if as_json:
        say_json(steps)
    elif differing:
        say(f"team/{team} differs from the folder in {some(differing)}")
    elif not any(step.action in _DONE for step in steps):
        say(f"team/{team} is up to date with {len(wanted)} role document(s)")
    finish(TROUBLE if differing else 0)


def _stranding(role: RoleStatus) -> tuple[str, ...]:
    count = role.mail.waiting + len(role.mail.taken) if role.mail else 0
    return (f"deleting it leaves {count} message(s) with no reader",) if count else ()


def _documents(directory: Path) -> dict[str, str]:
    """Each role's document, by the role's name. One faulty document refuses them all."""
    directory = home_of(Kind.ROLE, directory)
    paths = role_files(directory)
    if not paths:
        raise BadInput(f"{shown(directory)} holds no role documents; give the folder that does")
    findings = lint(paths, as_roles=True).findings
    errors = [finding for finding in findings if finding.level is LintLevel.ERROR]
    for finding in findings:
        if finding not in errors[:1]:
            note(str(finding))
    if errors:
        file, line = errors[0].file, errors[0].line
        raise BadInput(f"{file}:{line}: {errors[0].message}", file=file, line=line)
    return {role_name("role", path.stem): read_text(path) for path in paths}


def _plan(
    client: CommandClient, team: str, role: str, text: str, status: RoleStatus | None
) -> PlannedChange:
    try:
        stored = client.file(team, f"roles/{role}.md")
    except NotFound:
        return PlannedChange(role=role, action="create", diff=_diff(role, "", text))
    except Unreadable as error:
        return PlannedChange(
            role=role, action="update", diff=_diff(role, "", text), warnings=(error.for_command(),)
        )
    text = with_park(text, f"{role}.md", stored.parked_until)
    park = stored.parked_until and Remark.STAYS_PARKED(until=stamp(stored.parked_until))
    stored_format = status and status.document_format
    idle = outdated_keys(text, stored_format) if stored_format and text == stored.text else ()
    warnings = [
        f"{key} had no effect in the stored document, and takes effect now"
        if KEYS[key].format > (stored_format or 0)
        else f"{key} was read by an earlier release's rules, and is read by today's now"
        for key in idle
    ]
    turns_exclusive = read_config(text, f"{role}.md").policy is Policy.EXCLUSIVE
    if turns_exclusive and status and status.policy is Policy.SHARED and status.fresh_holders:
        holders = some(status.fresh_holders)
        warnings.append(f"turning exclusive ends the tokens of {holders}, so their holds stop")
    return PlannedChange(
        role=role,
        action="unchanged" if text == stored.text and not idle else "update",
        diff=_diff(role, stored.text, text),
        warnings=(*warnings, park.text(command=True)) if park else tuple(warnings),
    )


def _diff(role: str, old: str, new: str) -> str:
    """A document with too many changes to match up quickly is shown as replaced whole."""
    before, after, name = old.splitlines(), new.splitlines(), f"{role}.md"
    matched = len(set(pairwise(before)) & set(pairwise(after)))
    if not before or before == after or max(len(before), len(after)) - matched <= _DIFF_LINES:
        lines = [*difflib.unified_diff(before, after, f"stored/{name}", name, lineterm="")]
    else:
        lines = [
            f"--- stored/{name}\n+++ {name}\n@@ -1,{len(before)} +1,{len(after)} @@",
            *(f"-{line}" for line in before),
            *(f"+{line}" for line in after),
        ]
    return "".join(f"{line}\n" for line in lines)


def _held(step: PlannedChange) -> str:
    return f"held by {some(step.holders)}" if step.holders else "unreadable, so it may be held"


def _show(step: PlannedChange, dry_run: bool, force: bool) -> None:
    if step.action == "extra":
        say(f"kept {step.role}, which has no document in the folder; --prune deletes it")
    elif step.action in _DONE:
        done = f"would {step.action}" if dry_run else _DONE[step.action]
        held = f" ({_held(step)}{'' if force else '; that needs --force'})"
        say(f"{done} {step.role}{'' if step.holders == () else held}")
    # A new role's difference is its whole document, which only a preview needs to show.
    if step.diff and (dry_run or step.action != "create"):
        say_text(step.diff)
    elif step.action == "update":
        say("  (no line differs, other than by its ending)")
