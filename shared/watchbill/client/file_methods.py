"""The client's methods for the file views, import and export."""

from collections.abc import Sequence

from watchbill.client.base import BaseClient, method
from watchbill.client.steps import Steps
from watchbill.fold.tasks import Task
from watchbill.operations import catalog
from watchbill.operations.files import FileChange, FileText, FolderEntry
from watchbill.operations.tasks import SyncReply
from watchbill.operations.transfer import ExportRow, ImportReply, TransferRecord


class FileMethods(BaseClient):
    @method
    def file(self, team: str, path: str) -> Steps[FileText]:
        """`path` is what follows `team/TEAM/`, such as `roles/reviewer.md`."""
        return self._call(catalog.DOWNLOAD, team=team, path=path)

    @method
    def files(self, team: str, path: str = "") -> Steps[list[FolderEntry]]:
        return self._rows(catalog.LIST, team=team, path=path)

    @method
    def file_upload(self, team: str, path: str, text: str) -> Steps[FileChange]:
        return self._call(catalog.UPLOAD, team=team, path=path, text=text)

    @method
    def file_delete(self, team: str, path: str) -> Steps[FileChange]:
        from watchbill.documents.paths import Kind, file_at

        session = None
        if (place := file_at(path)) and place.kind is Kind.LEASE:
            session = self.sessions.session_for_file(team, place.owner, place.stem, self.agent)
        return self._call(catalog.REMOVE, team=team, path=path, session=session)

    @method
    def export(self, team: str) -> Steps[list[ExportRow]]:
        """All of a team's records. Needs an admin key."""
        return self._rows(catalog.EXPORT, team=team)

    @method
    def import_(
        self, team: str, pieces: Sequence[TransferRecord], *, dry_run: bool = False
    ) -> Steps[ImportReply]:
        """Bring in up to 200 of the records that `export` gives, in its order."""
        return self._call(catalog.IMPORT, team=team, pieces=pieces, dry_run=dry_run)

    @method
    def tasks_sync(
        self, team: str, tasks: Sequence[Task] = (), *, remove: Sequence[str] = ()
    ) -> Steps[SyncReply]:
        """Store and forget tasks, up to 200 of each."""
        return self._call(catalog.SYNC, team=team, tasks=tasks, remove=remove)
