"""Where alerts go, and which sinks get which alerts."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import Protocol

from watchbill.fold.alerts.alert import Alert
from watchbill.fold.alerts.conditions import condition
from watchbill.fold.errors import BadInput, PastLimit
from watchbill.fold.limits import SINKS_PER_ALERT
from watchbill.fold.names import identity, same
from watchbill.fold.record import Record


class SinkKind(StrEnum):
    WEBHOOK = "webhook"
    SLACK = "slack"
    PAGERDUTY = "pagerduty"
    SNS = "sns"
    GITHUB = "github"
    APPRISE = "apprise"


class Sink(Record, frozen=True, kw_only=True):
    """A destination, without its secrets."""

    name: str
    kind: SinkKind
    # Safe to show: the host of a URL, the ARN of a topic, a workflow, or a service's name.
    target: str
    team: str | None = None
    maintainer: str | None = None
    # New at each add, and stored with the secret too.
    revision: str = ""

    @property
    def read_by_people(self) -> bool:
        """Such a sink gets one message per recipient per sweep."""
        return self.kind in (SinkKind.SLACK, SinkKind.SNS, SinkKind.APPRISE)

    def serves(self, team: str) -> bool:
        return self.team is None or same(self.team, team)

    def hears(self, alert: Alert) -> bool:
        if self.kind is SinkKind.GITHUB and not self._starts_replacement(alert):
            return False
        if alert.replacing and self.maintainer is None and self.kind is not SinkKind.GITHUB:
            return False
        return self.serves(alert.team) and hears(self.maintainer, alert.recipients)

    def _starts_replacement(self, alert: Alert) -> bool:
        """A replacement gets one try in each round of the chain."""
        its_turn = alert.step == 0 or self.maintainer is not None
        return its_turn and condition(alert.kind).starts_replacement


def hears(maintainer: str | None, recipients: Iterable[str]) -> bool:
    """Whether a sink for that maintainer, or for all, gets an alert to these recipients."""
    return maintainer is None or any(same(maintainer, each) for each in recipients)


def sink_name(text: str) -> str:
    """It names a file and an SSM parameter, so its alphabet is small."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", text.strip()):
        # Not quoted: it may be a URL that was typed in the wrong place.
        raise BadInput(
            "the sink's name is not usable; give up to 64 of a-z, 0-9, '.', '_' and '-', "
            "starting with a letter or digit"
        )
    return text.strip()


def require_room(sinks: Iterable[Sink]) -> None:
    """Refuse a set of sinks of which one alert could reach too many."""
    sinks = list(sinks)
    for team in {sink.team or "" for sink in sinks}:
        counts = Counter(identity(sink.maintainer or "") for sink in sinks if sink.serves(team))
        # A first page has up to two recipients: the maintainer and the fallback.
        reached = counts.pop("", 0) + sum(count for _, count in counts.most_common(2))
        if reached > SINKS_PER_ALERT:
            raise PastLimit(
                f"one alert could reach {reached} sinks and the limit is {SINKS_PER_ALERT}; "
                "remove a sink, or narrow some with --team or --maintainer"
            )


class Destination(Protocol):
    """A sink, as it is stored or as a caller sees it."""

    @property
    def kind(self) -> str: ...
    @property
    def maintainer(self) -> str | None: ...


class Reach:
    """Whether a page to a name would go anywhere, given the sinks that serve its team."""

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
