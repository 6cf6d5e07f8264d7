"""Tasks, from their documents or from the reconcile aggregate."""

from contextlib import suppress

import msgspec

from watchbill.documents.faults import FileFault
from watchbill.documents.fields import Fields, render
from watchbill.documents.frontmatter import BOM
from watchbill.documents.typos import near_miss
from watchbill.fold.errors import BadInput
from watchbill.fold.tasks import Task, checked_task
from watchbill.fold.times import parse_time

AGGREGATE = "_coord/summaries.json"

_COUNTED = ("status", "owner", "assignee")
_FROM_AGGREGATE = "the reconcile aggregate"


class NotATask(FileFault):
    """A document of another type, which may well lie among tasks."""


class _Row(msgspec.Struct):
    name: str | None = None
    id: str | int | None = None
    status: str | None = None
    owner: str | None = None
    assignee: str | None = None
    timestamp: str | None = None


class _Aggregate(msgspec.Struct):
    rows: list[_Row]


def read_task(text: str, source: str, name: str) -> Task:
    fields = Fields(text, source)
    if not fields.is_a("Task"):
        kind = fields.word("type")
        problem = f"type is {kind[:40]!r}" if kind else "type is missing"
        meant = near_miss((kind or "task").lower(), ["task"]) or fields.value("assignee")
        refusal = BadInput if meant else NotATask
        raise fields.fault("type", f"{problem}; a task has `type: Task`", refusal)
    absent = [key for key in _COUNTED if key not in fields.document.entries]
    for key, entry in fields.document.entries.items():
        if key not in _COUNTED and (meant := near_miss(key, absent)):
            raise entry.fault(f"{entry.key} is not counted; did you mean {meant}?")
    updated_at = None
    # Only an import compares times, and the task counts without one.
    with suppress(BadInput):
        updated_at = fields.time()
    task = Task(
        name=name,
        status=fields.word("status") or "",
        owner=fields.name("owner"),
        assignee=fields.name("assignee"),
        updated_at=updated_at,
        text=None if fields.ours and fields.value("source") == _FROM_AGGREGATE else text,
    )
    try:
        return checked_task(task)
    except BadInput as error:
        raise fields.fault(_refused_key(task), str(error)) from None


def _refused_key(task: Task) -> str:
    """The key whose value `checked_task` refuses, or "" if the file's name or size is at fault."""
    blank = msgspec.structs.replace(task, status="", owner=None, assignee=None)
    key = ""
    with suppress(BadInput):
        checked_task(blank)
        for key in _COUNTED:
            checked_task(msgspec.structs.replace(blank, **{key: getattr(task, key)}))
    return key


def write_task(task: Task) -> str:
    """Its text is the whole file if that counts as this task does, and else the body."""
    text = task.text or ""
    with suppress(BadInput):
        read = read_task(text, task.name, task.name)
        if all(getattr(read, key) == getattr(task, key) for key in _COUNTED):
            return text
    return render(
        {
            "type": "Task",
            "title": task.name.removesuffix(".md"),
            "status": task.status,
            "owner": task.owner,
            "assignee": task.assignee,
            "timestamp": task.updated_at,
            "source": _FROM_AGGREGATE,
        },
        task.updated_at,
        text,
    )


def read_aggregate(text: str, source: str) -> list[Task]:
    """One bad row refuses the whole file, since a sync removes the tasks that it does not find."""
    try:
        rows = msgspec.json.decode(text.removeprefix(BOM), type=_Aggregate).rows
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(
            f"{source}: {error}; give the {AGGREGATE} that reconcile wrote, or the task folder"
        ) from None
    tasks = []
    for index, row in enumerate(rows):
        try:
            tasks.append(_from_row(row))
        except BadInput as error:
            raise BadInput(f"{source}: rows[{index}]: {error}") from None
    return tasks


def _from_row(row: _Row) -> Task:
    stem = row.name or row.id
    if stem is None:
        raise BadInput("it has neither name nor id; add one")
    updated_at = None
    with suppress(BadInput):
        updated_at = parse_time("timestamp", row.timestamp or "")
    return checked_task(
        Task(
            name=f"{str(stem).removesuffix('.md')}.md",
            status=row.status or "",
            owner=row.owner,
            assignee=row.assignee,
            updated_at=updated_at,
        )
    )
