"""The stored series of incidents' ids. `fold/alerts/restoring.py` says what it is for."""

from msgspec.structs import replace

from watchbill.fold.alerts.restoring import IdSeries
from watchbill.repository.layout import SWEEPS
from watchbill.repository.records import encode, if_readable
from watchbill.store.protocol import Key, Put, Store

ID_SERIES = Key(SWEEPS, "incident-ids")


def load_series(store: Store) -> IdSeries | None:
    """A damaged series counts as none, so that it holds back no page."""
    item = store.get(ID_SERIES)
    return if_readable(item, IdSeries) if item else None


class IdTaker:
    """Hands out the next ids for one commit, which must include `writes`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stored: tuple[IdSeries, str] | None = None
        self.writes: list[Put] = []

    def take(self) -> str | None:
        if self._stored is None:
            item = self._store.get(ID_SERIES)
            if not (item and (series := if_readable(item, IdSeries))):
                return None
            self._stored = series, item.version
        series, version = self._stored
        self._stored = replace(series, used=series.used + 1), version
        self.writes = [Put(ID_SERIES, encode(self._stored[0]), version)]
        return series.next_id()
