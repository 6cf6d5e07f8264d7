"""The file that a command touches to show progress."""

from contextlib import suppress
from pathlib import Path

from watchbill.client.deadlines import Progress


class ProgressFile:
    """Any change to the file is progress. Its time is never read as a date, as clocks can step."""

    def __init__(self, path: Path, progress: Progress) -> None:
        self.path, self._progress = path, progress
        self._seen = self._stamp()

    def stalled(self) -> bool:
        if (stamp := self._stamp()) not in (None, self._seen):
            self._seen = stamp
            self._progress.show()
        return self._progress.overdue

    def _stamp(self) -> tuple[int, int] | None:
        try:
            found = self.path.stat()
        except OSError:
            return None
        return found.st_mtime_ns, found.st_ctime_ns


def remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
