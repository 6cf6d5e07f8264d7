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
        self._paths: dict[tuple[str, str, bool], str] = {}
        self._taken: set[str] = set()

    def path(self, *parts: str) -> str:
        """The safe path of a file, given the names of its folders and then its own."""
        path = ""
        for depth, name in enumerate(parts, 1):
            path = self._child(path, name, file=depth == len(parts))
        return path

    def _child(self, parent: str, name: str, *, file: bool) -> str:
        if known := self._paths.get((parent, name, file)):
            return known
        prefix = f"{parent}/" if parent else ""
        # A folder named like a document would stand in the way of that document.
        safe = safe_name(name, file=file, taken=not file and name.lower().endswith(".md"))
        while folded(prefix + safe) in self._taken:
            safe = safe_name(safe, taken=True, file=file)
        path = self._paths[parent, name, file] = prefix + safe
        self._taken.add(folded(path))
        if safe != name:
            self.true_names[path] = name
        return path
