"""Whether a page to a name would go anywhere, given the sinks that serve its team."""

from collections.abc import Iterable
from typing import Protocol

from watchbill.fold.alerts.sinks import SinkKind, hears


class Destination(Protocol):
    """A sink, as it is stored or as a caller sees it."""

    @property
    def kind(self) -> str: ...
    @property
    def maintainer(self) -> str | None: ...


class Reach:
    def __init__(self, sinks: Iterable[Destination], starts_replacement: bool = True) -> None:
        """`starts_replacement` says whether a `github` sink acts on this kind of trouble."""
        self._starts_replacement = starts_replacement
        sinks = list(sinks)
        # Whom each sink is narrowed to. A `github` sink tells nobody, so it is kept apart.
        self._telling = [each.maintainer for each in sinks if each.kind != SinkKind.GITHUB]
        self._starting = [each.maintainer for each in sinks if each.kind == SinkKind.GITHUB]

    def has_sink(self, name: str) -> bool:
        """A team with no sink that tells people is paged in its inboxes, which then count."""
        if any(hears(each, (name,)) for each in self._telling):
            return True
        return self._starts_replacement if _has_own(name, self._starting) else not self._telling

    def is_replacement(self, name: str) -> bool:
        """Whether the name's own sinks only start an agent, so that it stands for no person."""
        only_starts = _has_own(name, self._starting) and not _has_own(name, self._telling)
        return self._starts_replacement and only_starts


def _has_own(name: str, narrowed_to: list[str | None]) -> bool:
    return any(each and hears(each, (name,)) for each in narrowed_to)
