"""A page that has not arrived does not read as if it had."""

from tests.service.alerts.rig import DOWN, GONE
from watchbill.operations.catalog import ROWS

VIEWS = ("alerts list acme", "roles status acme pager", "roles list acme")


def shown(rig):
    (row,) = rig.call(ROWS)
    return [*(" ".join(rig.run(view).out.split()) for view in VIEWS), "".join(row.paging[0].says)]


def history(rig):
    events = rig.ok("roles history acme pager --json").json
    return [each["detail"] for each in events if each["kind"] == "undelivered"]


def test_a_page_that_was_refused(rig):
    rig.sink("ops")
    rig.sink("chat", "slack")
    rig.refusing["ops"] = GONE
    rig.overdue()
    rig.sweep()
    rig.sweep("1m")
    said = "did not arrive at sink ops (answered 404 Not Found)"
    assert all(said in view and "chat" not in view for view in shown(rig))
    assert rig.ok("alerts list acme --json").json[0]["undelivered"] == [
        {"sink": "ops", "given_up": True, "error": GONE.error}
    ]
    rig.ok("sinks dismiss ops")
    assert history(rig) == [f"vacant: the page for maya {said}"]


def test_a_page_that_is_being_retried(rig):
    rig.sink("ops")
    rig.refusing["ops"] = DOWN
    rig.overdue()
    rig.sweep()
    assert all(f"has not yet arrived at sink ops ({DOWN.error})" in view for view in shown(rig))
    rig.refusing.clear()
    rig.sweep("1m")
    assert not any("arrive" in view for view in shown(rig))
    assert history(rig) == []
