"""`keys create`, `list`, `rotate` and `revoke`."""

from typing import Any

import click
import msgspec

from watchbill.cli.options import Duration, team_argument, verb
from watchbill.cli.terminal.output import answer, finish, note, say_json, warn
from watchbill.cli.terminal.tables import table
from watchbill.client.settings import operator_deployment
from watchbill.fold.access import AccessKey, Scope
from watchbill.fold.errors import BadInput
from watchbill.fold.times import stamp
from watchbill.service.keys import OVERLAP_SECONDS, create_key, list_keys, revoke_key, rotate_key
from watchbill.service.keys_cache import REMEMBERED


@click.group()
def keys() -> None:
    """Manage the keys that give access to the service.

    Needs the database itself: $WATCHBILL_TABLE, or the $WATCHBILL_HOME of `serve`.
    """


@verb(team_argument, of=keys)
@click.option(
    "--scope",
    required=True,
    type=click.Choice([Scope.READ, Scope.AGENT, Scope.ADMIN], case_sensitive=False),
    help="read sees; agent also claims roles and sends heartbeats and messages; "
    "admin also defines, parks and evicts.",
)
@click.option("--name", help="Whose key it is. The audit log names its changes so.")
@click.option("--agent", metavar="PATTERN", help="Act only as ids that match; * and ? are wild.")
@click.option(
    "--role",
    "role_patterns",
    metavar="PATTERN",
    multiple=True,
    help="Act on and see only roles that match; * and ? are wild. May be repeated.",
)
@click.option("--expires", type=Duration(), help="Stop working after this long, such as 30d.")
def create(agent: str | None, expires: float | None, as_json: bool, **arguments: Any) -> None:
    """Make a key for one team, and print it this once."""
    ctx = operator_deployment("keys").service.context
    key, secret = create_key(ctx, **arguments, agent_pattern=agent, lifetime_seconds=expires)
    note(_made(key))
    answer(as_json, _shown(key) | {"key": secret}, secret)


@verb(of=keys)
@click.argument("team", required=False)
def list_(team: str | None, as_json: bool) -> None:
    """List the keys of one team, or of all."""
    found = list(list_keys(operator_deployment("keys").service.context, team))
    readable = [key for key in found if isinstance(key, AccessKey)]
    readable.sort(key=lambda key: key.created_at)
    warn(error.for_command() for error in found if not isinstance(error, AccessKey))
    if as_json:
        say_json([_shown(key) for key in readable])
    else:
        header = ("ID", "TEAM", "SCOPE", "ONLY", "CREATED", "EXPIRES", "REVOKED", "NAME", "ROLES")
        click.echo(table(header, map(_row, readable)))
    finish(1 if len(readable) < len(found) else 0)


@verb(of=keys)
@click.argument("words", nargs=-1, required=True, metavar="[TEAM] ID")
def revoke(words: tuple[str, ...], as_json: bool) -> None:
    """Revoke a key by its id."""
    key = revoke_key(operator_deployment("keys").service.context, *_id_and_team(words))
    line = f"revoked {key.id}; a running service stops taking it within {REMEMBERED.seconds}s"
    answer(as_json, _shown(key), line)


@verb(of=keys)
@click.argument("words", nargs=-1, required=True, metavar="[TEAM] ID")
@click.option(
    "--overlap",
    type=Duration(),
    default=OVERLAP_SECONDS,
    help="How long the old key goes on working. Default: 24h.",
)
def rotate(words: tuple[str, ...], overlap: float, as_json: bool) -> None:
    """Replace a key with one of the same name, scope and patterns, and print it this once."""
    ctx = operator_deployment("keys").service.context
    key, secret, old = rotate_key(ctx, *_id_and_team(words), overlap)
    note(f"{_made(key)}. Key {old.id} works until {old.expires_at and stamp(old.expires_at)}")
    if key.scope is Scope.PING:
        note("put it in place of the old key, which is the last part of the ping URL")
    facts = {"key": secret, "replaces": old.id, "overlap_until": old.expires_at}
    answer(as_json, _shown(key) | facts, secret)


def _made(key: AccessKey) -> str:
    return f"made {key.scope} key {key.id} for team/{key.team}; copy it now: it is shown only once"


def _id_and_team(words: tuple[str, ...]) -> tuple[str, str | None]:
    if len(words) > 2:
        raise BadInput("give one key's id, after its team if you like")
    return words[-1], words[0] if len(words) == 2 else None


def _shown(key: AccessKey) -> dict[str, object]:
    return {name: value for name, value in msgspec.structs.asdict(key).items() if name != "digest"}


def _row(key: AccessKey) -> tuple[object, ...]:
    times = (each and stamp(each) for each in (key.created_at, key.expires_at, key.revoked_at))
    return (
        key.id,
        key.team,
        key.scope,
        key.agent_pattern or key.role,
        *times,
        key.name,
        ", ".join(key.role_patterns),
    )
