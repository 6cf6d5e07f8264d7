"""Bearer keys. Only an operator manages them, straight on the store, so none is an operation."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from watchbill.fold import access
from watchbill.fold.access import AccessKey, Scope
from watchbill.fold.errors import BadInput, NotFound, PastLimit, Unreadable
from watchbill.fold.names import distinct, plain_name, role_name, same, team_name
from watchbill.fold.times import DAY, NEVER, after
from watchbill.repository.audit import audit_write
from watchbill.repository.context import Context
from watchbill.repository.layout import KEYS, access_key
from watchbill.repository.records import decode, encode, retrying, scan
from watchbill.store.protocol import ABSENT, Put

OVERLAP_SECONDS = 1.0 * DAY
ROLE_PATTERNS = 50


def mint_key(ctx: Context, team: str, scope: Scope) -> tuple[AccessKey, str]:
    """A record that is not stored yet, and the key itself, which never is."""
    key_id = ctx.new_id()[-12:]
    secret = access.bearer(key_id, ctx.new_id() + ctx.new_id())
    key = AccessKey(
        id=key_id,
        digest=access.hash_key(secret),
        team=team_name("team", team),
        scope=scope,
        created_at=ctx.clock(),
    )
    return key, secret


def create_key(
    ctx: Context,
    team: str,
    scope: Scope,
    *,
    name: str | None = None,
    agent_pattern: str | None = None,
    role_patterns: Sequence[str] = (),
    role: str | None = None,
    lifetime_seconds: float | None = None,
) -> tuple[AccessKey, str]:
    def attempt() -> tuple[AccessKey, str]:
        key, secret = mint_key(ctx, team, scope)
        key = replace(
            key,
            name=None if name is None else plain_name("name", name),
            role_patterns=distinct(*map(_role_pattern, role_patterns)),
            agent_pattern=None if agent_pattern is None else plain_name("agent", agent_pattern),
            role=None if role is None else role_name("role", role),
            expires_at=after(key.created_at, lifetime_seconds) if lifetime_seconds else None,
        )
        entry = audit_write(ctx, key.team, "keys create", key.id, new=_audited(key))
        ctx.store.commit([Put(access_key(key.id), encode(key), ABSENT), entry])
        return key, secret

    if len(role_patterns) > ROLE_PATTERNS:
        raise PastLimit(f"a key takes {ROLE_PATTERNS} role patterns at most; use * in fewer")
    return retrying(ctx, attempt)


def _role_pattern(text: str) -> str:
    return role_name("a role pattern", text)


def rotate_key(
    ctx: Context, key_id: str, team: str | None = None, overlap_seconds: float = OVERLAP_SECONDS
) -> tuple[AccessKey, str, AccessKey]:
    """The new key, its secret and the old key. The new one lasts as long as the old one did."""

    def attempt() -> tuple[AccessKey, str, AccessKey]:
        old, version = _stored(ctx, key_id, team)
        if old.replaced_by:
            raise BadInput(f"key {old.id} was already rotated; rotate {old.replaced_by} instead")
        if old.revoked_at:
            raise BadInput(f"key {old.id} is revoked; make a new one with `watchbill keys create`")
        minted, secret = mint_key(ctx, old.team, old.scope)
        now = minted.created_at
        expires_at = old.expires_at and after(
            now, (old.expires_at - old.created_at).total_seconds()
        )
        new = replace(
            old, id=minted.id, digest=minted.digest, created_at=now, expires_at=expires_at
        )
        new = replace(new, origin=old.origin or old.id)
        ends = min(after(now, overlap_seconds), old.expires_at or NEVER)
        ended = replace(old, expires_at=ends, replaced_by=new.id)
        ctx.store.commit(
            [
                Put(access_key(old.id), encode(ended), version),
                Put(access_key(new.id), encode(new), ABSENT),
                audit_write(ctx, old.team, "keys rotate", old.id, _audited(old), _audited(ended)),
                audit_write(ctx, old.team, "keys rotate", new.id, new=_audited(new)),
            ]
        )
        return new, secret, ended

    return retrying(ctx, attempt)


def list_keys(ctx: Context, team: str | None = None) -> Iterator[AccessKey | Unreadable]:
    for item in scan(ctx.store, KEYS):
        try:
            key = decode(item, AccessKey)
        except Unreadable as error:
            yield error
        else:
            if team is None or same(key.team, team):
                yield key


def revoke_key(ctx: Context, key_id: str, team: str | None = None) -> AccessKey:
    def attempt() -> AccessKey:
        key, version = _stored(ctx, key_id, team)
        if key.revoked_at:
            return key
        revoked = replace(key, revoked_at=ctx.clock())
        entry = audit_write(ctx, key.team, "keys revoke", key.id, _audited(key), _audited(revoked))
        ctx.store.commit([Put(access_key(key.id), encode(revoked), version), entry])
        return revoked

    return retrying(ctx, attempt)


def _stored(ctx: Context, key_id: str, team: str | None) -> tuple[AccessKey, str]:
    """The key and its version."""
    if item := ctx.store.get(access_key(plain_name("id", key_id))):
        key = decode(item, AccessKey)
        if team is None or same(key.team, team):
            return key, item.version
    raise NotFound("no key has that id; `watchbill keys list` shows them")


def _audited(key: AccessKey) -> dict[str, object]:
    """An entry has the key's id, team and time in fields of its own."""
    left_out = ("digest", "id", "team", "created_at", "origin")
    return {name: value for name, value in asdict(key).items() if name not in left_out}
