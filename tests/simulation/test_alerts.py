"""Which pages the model lets a sink go without. Too few seeds come this far to show it."""

from collections import Counter
from datetime import timedelta

import pytest

from tests.simulation.alerts import Alerts
from tests.simulation.promises import Broken, Promise
from tests.support.world import START
from watchbill.fold.alerts.alert import Alert


def lose_the_first_page(later_pages, failed_after):
    alerts = Alerts(Counter())
    where = {"team": "acme", "role": "triage", "incident": "one", "recipients": ("lead",)}
    lost, *later = (
        Alert(id=str(number), kind="vacant", at=START + timedelta(seconds=number), **where)
        for number in range(1 + later_pages)
    )
    alerts.inherit(lost, {"chat": "pending"})
    for page in later:
        alerts.inherit(page, {})
    alerts.failed("chat", [lost], [START + failed_after])
    alerts.check_sink("chat", "triage")


def test_a_page_may_be_lost_only_after_a_day_of_failures_and_behind_ten_others():
    day = timedelta(days=1)
    lose_the_first_page(10, day)
    for case in ((9, day), (10, day - timedelta(seconds=1))):
        with pytest.raises(Broken, match=Promise.DELIVERED):
            lose_the_first_page(*case)
