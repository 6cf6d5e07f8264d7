"""Team folders in coord-engine's style, and ways to look at what became of them."""

from datetime import timedelta

from tests.support.stores import TEAM_RECORDS
from tests.support.world import START
from watchbill.fold.names import agent_key
from watchbill.fold.times import iso
from watchbill.repository.records import scan

TODAY = START.date()


def ago(hours):
    return iso(START - timedelta(hours=hours))


def page(kind, body="", **keys):
    lines = "".join(f"{key}: {value}\n" for key, value in keys.items())
    return f"---\ntype: {kind}\n{lines}---\n{body}"


def role(name, **keys):
    return {f"roles/{name}.md": page("Role", "Keep watch.\n", **keys)}


def lease(name, agent, hours, **keys):
    text = page("Lease", agent=agent, timestamp=ago(hours), nonce="5eed5eed5eed5eed", **keys)
    return {f"roles/{name}/leases/{agent_key(agent)}.md": text}


def marker(name, days):
    text = page("Escalation", "escalated\n", role=name, timestamp=ago(24 * days + 1))
    return {f"roles/{name}/escalations/{TODAY - timedelta(days)}.md": text}


def beat(agent, hours, **keys):
    text = page("Presence", agent=agent, timestamp=ago(hours), **keys)
    return {f"presence/{agent_key(agent)}.md": text}


def task(name, status, owner, **keys):
    return {f"task/{name}.md": page("Task", status=status, owner=owner, **keys)}


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text if isinstance(text, bytes) else text.encode())


def tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def records(world, team="acme"):
    """All that is stored of the team itself, byte for byte."""
    partitions = set(TEAM_RECORDS) - {"outbox", "receipt", "imported", "incident", "team"}
    return {item.key: item.body for each in partitions for item in scan(world.store, each.of(team))}


def status(world, name):
    return world.run(["roles", "status", "acme", name, "--json"]).json


def download(world, path):
    return world.ok(["file", "download", f"team/acme/{path}", "-"]).out


def upload(world, path, text):
    return world.run(["file", "upload", "-", f"team/acme/{path}"], text.encode())


def listing(world, path):
    return world.ok(["file", "list", f"team/acme/{path}"]).out.splitlines()
