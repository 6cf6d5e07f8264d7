from watchbill.operations.catalog import DEFINE
from watchbill.repository.incidents import open_alerted
from watchbill.repository.layout import role_key
from watchbill.store.protocol import Put


def test_one_with_no_open_incident_still_knows_its_maintainer(world):
    world.call(DEFINE, role="desk", maintainer="ash")
    world.call(DEFINE, role="desk", maintainer="maya")
    world.store.commit([Put(key := role_key("acme", "desk"), b"\xc1", None)])
    role = open_alerted(world.ctx, world.store.get(key)).change.role
    assert role.unread_import and role.config.maintainer == "maya"
