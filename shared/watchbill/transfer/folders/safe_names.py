"""Names that stay apart, and inside their folder, on every common file system."""

import hashlib
import re
import unicodedata

# Leaves room for a suffix within a file name's 255 bytes.
_PLAIN_BYTES = 240
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(\.|$)", re.IGNORECASE)


def safe_name(name: str, *, taken: bool = False, file: bool = False) -> str:
    """The name if it is safe, or else a similar one with a hash. A file keeps its `.md`."""
    fits = len(name.encode()) <= _PLAIN_BYTES
    if fits and not (taken or _UNSAFE.search(name) or _DEVICE.match(name)):
        return name
    extension = ".md" if file and name.endswith(".md") else ""
    stem = _UNSAFE.sub("_", name.removesuffix(extension)).replace(".", "_")
    stem = stem.encode()[:200].decode(errors="ignore")
    return f"{stem}~{hashlib.sha256(name.encode()).hexdigest()[:12]}{extension}"


def folded(name: str) -> str:
    """A key that is equal for any two names that some file system would take for one."""
    return unicodedata.normalize("NFKD", name).upper().casefold()


class SafePaths:
    """Gives each true path one path on disk, and remembers where the two differ."""

    def __init__(self) -> None:
        self.true_names: dict[str, str] = {}
        self._folders: dict[str, str] = {"": ""}
        # Hashes take less memory than paths, and a collision would only cost a name its spelling.
        # A dict is more compact than a set.
        self._taken: dict[int, None] = {}

    def new_file(self, folder: tuple[str, ...], name: str) -> str:
        """A path that no other file has, given the names of its folders and its own."""
        return self._child(self._folder(folder), name, file=True)

    def _folder(self, names: tuple[str, ...]) -> str:
        # No name holds a control character. For most folders, one string is both key and path.
        key = "/".join([name.replace("/", "\0") for name in names])
        if key not in self._folders:
            path = self._child(self._folder(names[:-1]), names[-1], file=False)
            self._folders[key] = key if key == path else path
        return self._folders[key]

    def _child(self, parent: str, name: str, *, file: bool) -> str:
        prefix = f"{parent}/" if parent else ""
        # A folder named like a document would stand in the way of that document.
        safe = safe_name(name, file=file, taken=not file and name.lower().endswith(".md"))
        while (key := hash(folded(prefix + safe))) in self._taken:
            safe = safe_name(safe, taken=True, file=file)
        self._taken[key] = None
        if safe != name:
            self.true_names[prefix + safe] = name
        return prefix + safe
