"""Reading records as files and folders."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice

from watchbill.documents.paths import Kind, Place, file_at, folder_at
from watchbill.documents.task_document import write_task
from watchbill.fold.alerts.markers import Marker
from watchbill.fold.errors import NotFound, Unreadable
from watchbill.fold.inbox import Message, address, file_name
from watchbill.fold.names import role_name
from watchbill.fold.presence import Presence
from watchbill.fold.roles.events import Revision
from watchbill.fold.roles.lifecycle import standing_park
from watchbill.fold.roles.role import Role
from watchbill.fold.tasks import Task
from watchbill.operations.base import Page
from watchbill.operations.files import FileRequest, FileText, FolderEntry, FolderRequest
from watchbill.repository import layout
from watchbill.repository.bulk import page_of
from watchbill.repository.context import Context
from watchbill.repository.layout import Partition, parts, under
from watchbill.repository.mailboxes import message_of
from watchbill.repository.presence_files import agent_of_file, presence_files
from watchbill.repository.records import decode, from_cursor, if_readable, to_cursor
from watchbill.repository.roles import document_of, open_role
from watchbill.store.protocol import Item, Key
from watchbill.transfer import file_formats
from watchbill.transfer.file_formats import lease_files

STORED_FOLDERS = (
    "Watchbill keeps roles/, presence/, member/NAME/inbox/, member/NAME/archive/ and task/"
)
PARTITIONS = {
    Kind.MARKER: Partition.MARKER,
    Kind.REVISION: Partition.DOCUMENT,
    Kind.INBOX: Partition.INBOX,
    Kind.ARCHIVE: Partition.ARCHIVE,
    Kind.TASK: Partition.TASK,
}
MEMBERS_PER_PAGE = 100
MESSAGES_PER_MEMBER = 4


def full_path(request: FileRequest | FolderRequest) -> str:
    return f"team/{request.team}/{request.path}"


def missing(request: FileRequest, hint: str = "") -> NotFound:
    return NotFound(f"no file {full_path(request)}{hint and '; '}{hint}")


def locate(request: FileRequest) -> Place | None:
    """Where the path leads, with its names checked. A role's document has the role as its owner."""
    place = file_at(request.path)
    if place and place.kind is Kind.ROLE:
        return place._replace(owner=role_name("role", place.stem))
    return place and _checked(place)._replace(name=file_name("the file's name", place.name))


def _checked(place: Place) -> Place:
    if place.kind in (Kind.INBOX, Kind.ARCHIVE):
        return place._replace(owner=address("member", place.owner))
    return place._replace(owner=role_name("role", place.owner)) if place.owner else place


def key_of(ctx: Context, team: str, place: Place) -> Key | None:
    """The key of a file's record. A role's document and its leases have none of their own."""
    match place.kind:
        case Kind.MARKER:
            return layout.marker_key(team, place.owner, file_formats.marker_day(place.stem))
        case Kind.REVISION if place.stem.isascii() and place.stem.isdigit():
            return layout.revision_key(team, place.owner, int(place.stem))
        case Kind.PRESENCE:
            agent = agent_of_file(ctx, team, place.name)
            return layout.presence_key(team, agent) if agent else None
        case Kind.INBOX | Kind.ARCHIVE:
            return layout.message_key(PARTITIONS[place.kind], team, place.owner, place.name)
        case Kind.TASK:
            return layout.task_key(team, place.name)
    return None


def read(ctx: Context, request: FileRequest) -> FileText:
    place, path = locate(request), full_path(request)
    if place is None:
        raise missing(request, STORED_FOLDERS)
    if place.kind not in (Kind.ROLE, Kind.LEASE):
        key = key_of(ctx, request.team, place)
        if item := key and ctx.store.get(key):
            return FileText(path=path, text=_text(ctx, place.kind, item))
        raise missing(request)
    change = open_role(ctx, request.team, place.owner).change
    role = change.role
    if place.kind is Kind.ROLE and (text := document_of(ctx, role)):
        return FileText(path=path, text=text, parked_until=standing_park(change))
    if place.kind is Kind.LEASE and (lease := lease_files(role).get(place.name)):
        return FileText(path=path, text=file_formats.write_lease(role.name, lease))
    if role.unread_import and role.unread_import.document == (place.kind is Kind.ROLE):
        raise Unreadable(role.unread_import.cause)
    raise missing(request)


def _text(ctx: Context, kind: Kind, item: Item) -> str:
    """The text that was uploaded, or else a file made from the record."""
    match kind:
        case Kind.MARKER:
            marker = decode(item, Marker)
            return file_formats.write_marker(marker) if marker.text is None else marker.text
        case Kind.REVISION:
            return decode(item, Revision).text
        case Kind.PRESENCE:
            return file_formats.write_presence(decode(item, Presence))
        case Kind.TASK:
            task = decode(item, Task)
            return write_task(task) if task.text is None else task.text
        case _:
            return message_of(ctx, item).body


def listing(ctx: Context, request: FolderRequest) -> Page[FolderEntry]:
    team, (top, _, below) = request.team, request.path.partition("/")
    folder = folder_at(request.path)
    place = folder and _checked(folder)
    if place and place.kind is Kind.ROLE:
        return _stored(ctx, request, Partition.ROLE, "", _role_entries)
    if place and place.kind in PARTITIONS:
        prefix, kind = under(place.owner) if place.owner else "", place.kind
        return _stored(ctx, request, PARTITIONS[kind], prefix, lambda item: [_name(kind, item)])
    if top == "member" and not below:
        return _members(ctx, request)
    if place and place.kind is Kind.LEASE:
        role = open_role(ctx, team, place.owner).change.role
        if role.unread_import:
            raise Unreadable(role.unread_import.cause)
        names: Iterable[str] = lease_files(role)
    elif place:
        names = presence_files(ctx, team)
    elif not top:
        names = ("member/", "presence/", "roles/", "task/")
    elif top == "member" and not file_at(request.path):
        names = ("archive/", "inbox/")
    elif (
        top == "roles" and "/" not in below and open_role(ctx, team, role_name("role", below)).item
    ):
        names = ("escalations/", "leases/", "revisions/")
    else:
        raise NotFound(f"no folder {full_path(request)}; {STORED_FOLDERS}")
    after = from_cursor(request.cursor) or ""
    return page_of((name, FolderEntry(name=name)) for name in sorted(names) if name > after)


def _stored(
    ctx: Context,
    request: FolderRequest,
    partition: Partition,
    prefix: str,
    names: Callable[[Item], list[str]],
) -> Page[FolderEntry]:
    start = from_cursor(request.cursor, prefix)
    items, after = ctx.store.page(partition.of(request.team), prefix, after=start)
    return Page(
        [FolderEntry(name=name) for item in items for name in names(item)], to_cursor(after)
    )


def _name(kind: Kind, item: Item) -> str:
    last = parts(item.key)[-1]
    if kind is Kind.REVISION:
        return f"{int(last)}.md"
    return f"{last}.md" if kind is Kind.MARKER else last


def _role_entries(item: Item) -> list[str]:
    role = if_readable(item, Role)
    if role is None:
        return [f"{item.key.sort}.md", f"{item.key.sort}/"]
    return [f"{role.name}.md"] * bool(role.defined) + [f"{role.name}/"] * role.exists


def _members(ctx: Context, request: FolderRequest) -> Page[FolderEntry]:
    start = from_cursor(request.cursor)
    found = {
        key: name
        for partition in (Partition.ARCHIVE, Partition.INBOX)
        for key, name in islice(
            _mailboxes(ctx, partition.of(request.team), start), MEMBERS_PER_PAGE
        )
    }
    keys = sorted(found)[:MEMBERS_PER_PAGE]
    cursor = to_cursor(keys[-1]) if len(keys) == MEMBERS_PER_PAGE else None
    return Page([FolderEntry(name=f"{found[key]}/") for key in keys], cursor)


def _mailboxes(ctx: Context, partition: str, after: str | None) -> Iterator[tuple[str, str]]:
    """Each member, with a key past all of its messages.

    Pages grow while the mailboxes are small, and the rest of a large mailbox is skipped.
    """
    limit = 1
    while True:
        items, more = ctx.store.page(partition, after=after, limit=limit)
        after, members = more, 0
        for member, mail in groupby(items, lambda item: parts(item.key)[0]):
            message = if_readable(next(mail), Message)
            after, members = layout.past(member), members + 1
            yield after, message.member if message else member
        if more is None:
            return
        limit = min(MESSAGES_PER_MEMBER * members, MEMBERS_PER_PAGE) or 1
