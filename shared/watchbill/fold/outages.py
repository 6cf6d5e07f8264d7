"""Times in which the service itself was down. What lapses then is not its holder's fault."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from watchbill.fold.times import after


class Outage(NamedTuple):
    """A time in which the service was down, so that no holder could refresh."""

    # The last sign that it was up. It may have stayed up for `margin_seconds` more.
    since: datetime
    until: datetime
    margin_seconds: float = 0

    def explains(self, refreshed_at: datetime, expiry: datetime) -> bool:
        """Whether a hold's lease lapsed because of it.

        A hold tries to renew for over half of its lease, so it rides out one that ends sooner.
        """
        down_by = min(self.until, after(self.since, self.margin_seconds))
        halfway = refreshed_at + (expiry - refreshed_at) / 2
        return self.since <= expiry and refreshed_at <= down_by and halfway <= self.until


# It is called only when the lease of a hold has lapsed, so no other request pays for the read.
KnownOutages = Callable[[], Sequence[Outage]]
