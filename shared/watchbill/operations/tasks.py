"""Tasks, and the count of each agent's open ones."""

from watchbill.fold.inbox import file_name
from watchbill.fold.tasks import Task, checked_task
from watchbill.fold.workload import AgentWorkload as AgentWorkload
from watchbill.operations.base import Reply, Request
from watchbill.operations.batches import require_batch


class SyncRequest(Request, kw_only=True):
    team: str
    tasks: tuple[Task, ...] = ()
    # The names of tasks to forget.
    remove: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_batch("tasks", self.tasks)
        require_batch("remove", self.remove)
        self.tasks = tuple(map(checked_task, self.tasks))
        self.remove = tuple(file_name("a name to remove", name) for name in self.remove)


class SyncReply(Reply, frozen=True, kw_only=True):
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
