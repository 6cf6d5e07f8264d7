"""Hours, zones and chains as people type them, and as an earlier release stored them."""

import pytest
from msgspec.structs import replace

from watchbill.documents.role_document import read_config
from watchbill.fold.errors import BadInput
from watchbill.fold.roles.events import Revision
from watchbill.fold.roles.role import Role
from watchbill.operations.catalog import DEFINE
from watchbill.repository import layout
from watchbill.repository.records import decode, encode, load
from watchbill.repository.roles import change_role
from watchbill.service.roles import put_document
from watchbill.store.protocol import Put


def document(*lines):
    return "\n".join(["---", "type: Role", *lines, "---", ""])


def read(*lines):
    return read_config(document(*lines), "desk.md")


def store_as_format_2(world, *lines):
    text = document(*lines)
    change_role(world.ctx, "acme", "desk", lambda opened: put_document(world.ctx, opened, text, 2))


def status(world):
    return world.run("roles status acme desk --json").json


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("09:00-17:00 Mon-Fri", "Mon-Fri 09:00-17:00"),
        ("9:00 - 17:00, weekdays europe/berlin", "weekdays 9:00-17:00 Europe/Berlin"),
        ("09:00-17:00 Mon-Fri, 10:00-14:00 Sat", "Mon-Fri 09:00-17:00 Sat 10:00-14:00"),
        ("[09:00-17:00 Mon-Fri, Sat 10:00-14:00]", "Mon-Fri 09:00-17:00; Sat 10:00-14:00"),
        ("[Mon-Fri 09:00-12:00, 13:00-17:00]", "Mon-Fri 09:00-12:00; 13:00-17:00"),
        ("\n- weekends\n- Mon-Fri 18:00-08:00", "weekends; Mon-Fri 18:00-08:00"),
        ("[Sat, Sun]", "Sat; Sun"),
    ],
)
def test_hours_in_either_order(typed, stored):
    assert read(f"active_hours: {typed}").active_hours == stored


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("active_hours: [Mon-Fri, 09:00-17:00]", "as in Mon-Fri 09:00-17:00"),
        ("active_hours: [09:00-17:00, Mon-Fri, UTC]", "as in Mon-Fri 09:00-17:00"),
        ("active_hours:\n- Mon-Fri\n- 09:00-17:00", "as in Mon-Fri 09:00-17:00"),
        ("active_hours: [Mon, Wed 09:00-17:00]", "Mon 00:00-24:00 for whole days"),
        ("active_hours: Mon-Fri 09:00-17:00, Sat", "put a ; between groups"),
        ("active_hours: Mon-Fri 09:00-17:00 EST", "America/New_York"),
        ("active_hours: Mon-Fri 09:00-17:00 posix/Asia/Tokyo", "such as Asia/Tokyo"),
        ("active_hours: Mon-Fri 09:00-17:00 localtime", "not an IANA time zone"),
        ("active_hours: [09:00-12:00, 13:00-17:00 Mon-Fri]", "as in Mon-Fri 09:00-17:00"),
        ("active_hours: Mon-Fri UTC 09:00-17:00 UTC", "zone last"),
        ("active_hours: 09:00-17:00 Asia/Tokyo Mon-Fri", "zone last"),
        ("timezone: Eastern Time", "America/New_York"),
        ("timezone: pst", "America/Los_Angeles"),
        ("timezone: GMT", "Europe/London or UTC"),
        ("timezone: GMT+2", "such as Europe/Berlin"),
        ("timezone: Lisbon", "such as Europe/Lisbon"),
        ("timezone: right/UTC", "not an IANA time zone"),
        ("escalate_to: [bo, cy and di]", "several names"),
        ("escalate_to: bo, cy, or di", "several names"),
        ("escalate_to: bo, none", "remove it"),
        ("maintainer: none", "leave the key out"),
        ("maintainer: bo -> cy", "escalate_to"),
    ],
)
def test_what_could_be_misread_is_refused_with_the_fix(line, fix):
    with pytest.raises(BadInput, match=r"desk\.md:3") as refusal:
        read(line)
    assert fix in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("bo, cy, and di", ("bo", "cy", "di")),
        ("[bo, cy, and di]", ("bo", "cy", "di")),
        ("bo -> cy → @duty", ("bo", "cy", "@duty")),
        ("bo, then cy", ("bo", "cy")),
        ("[bo->cy]", ("bo", "cy")),
        ('["R and D", bo]', ("R and D", "bo")),
        ("1. bo, 2. cy", ("bo", "cy")),
        ("none", ()),
        ("[Nobody]", ()),
    ],
)
def test_a_chain_has_the_names_that_were_meant(typed, names):
    assert read(f"escalate_to: {typed}").escalate_to == names


def test_a_chain_from_a_program_keeps_its_names(world):

    assert world.call(DEFINE, role="desk", escalate_to=("R and D",)).escalate_to == ("R and D",)
    assert world.ok("roles define acme desk --escalate-to none --json").json["escalate_to"] == []


@pytest.mark.parametrize(
    ("line", "meant"),
    [("min-holders: 2", "min_holders"), ("maxHolders: 2", "max_holders"), ("tz: UTC", "timezone")],
)
def test_a_near_miss_names_the_nearest_key(line, meant):
    (warning,) = read(line).warnings
    assert warning.endswith(f"did you mean {meant}?")
    assert read(line, f"{meant}: {line.split()[1]}").warnings == ()


def test_hours_follow_the_roles_zone(world):
    world.ok("roles define acme desk --active-hours '09:00-17:00 Mon-Fri'")
    world.ok("roles define acme desk --timezone 'america/new york'")
    assert status(world)["quiet_until"] == "2031-03-03T14:00:00Z"
    world.wait("11h")
    assert (status(world)["status"], status(world)["timezone"]) == ("VACANT", "America/New_York")
    world.ok("roles define acme desk --timezone ''")
    assert status(world)["status"] == "DORMANT"


@pytest.mark.parametrize(
    ("typed", "hour"),
    [
        ("2031-08-05", 4),
        ("2031-08-05 09:00", 13),
        ("2031-08-05 09:00 UTC", 9),
        ("2031-08-05T09Z", 9),
    ],
)
def test_a_park_ends_on_the_roles_clock(world, typed, hour):
    assert read(f"dormant_until: {typed}", "timezone: America/New_York").dormant_until.hour == hour
    world.ok("roles define acme desk --timezone America/New_York")
    world.ok(["roles", "park", "acme", "desk", "--until", typed])
    assert status(world)["dormant_until"] == f"2031-08-05T{hour:02}:00:00Z"


@pytest.mark.parametrize(
    ("lines", "key", "kept"),
    [
        (["timezone: Asia/Tokyo"], "timezone", None),
        (["active_hours: 09:00-17:00 Mon-Fri"], "active_hours", "09:00-17:00 Mon-Fri"),
        (["active_hours: Mon 09:00-17:00 EST"], "active_hours", "Mon 09:00-17:00 EST"),
        (["escalate_to: bo -> cy"], "escalate_to", ["bo -> cy"]),
        (["maintainer: none"], "maintainer", "none"),
    ],
)
def test_a_stored_document_keeps_its_meaning_and_doctor_names_it(world, tmp_path, lines, key, kept):
    store_as_format_2(world, *lines)
    world.ok("roles park acme desk --for 1h")
    world.ok(["export", "acme", tmp_path])
    world.ok("teams delete acme --yes")
    world.ok(["import", tmp_path])
    assert status(world)[key] == kept
    said = world.run("doctor acme").out
    assert f"before {key} had a meaning" in said or f"reading of {key}" in said


def test_the_same_text_defined_again_is_read_by_todays_rules(world):
    lines = ["active_hours: 09:00-17:00 Mon-Fri", "timezone: Asia/Tokyo"]
    store_as_format_2(world, *lines)
    assert status(world)["status"] == "VACANT"
    world.ok("roles define acme desk --file -", document(*lines).encode())
    assert status(world)["quiet_until"] == "2031-03-04T00:00:00Z"


@pytest.fixture
def foreign_zone(world):
    """The role is held, and its stored hours name a zone that this machine lacks."""

    world.ok("roles define acme other --maintainer bo")
    store_as_format_2(world, "maintainer: bo", "active_hours: daily UTC")
    world.ok("roles claim acme desk --agent ann")
    item = world.store.get(layout.role_key("acme", "desk"))
    role = decode(item, Role)
    role = replace(role, defined=replace(role.defined, active_hours="daily local/Europe/Berlin"))
    key = layout.revision_key("acme", "desk", 1)
    revision = load(world.store, key, Revision)
    revision = replace(revision, text=revision.text.replace("UTC", "local/Europe/Berlin"))
    world.store.commit(
        [Put(item.key, encode(role), None, item.due), Put(key, encode(revision), None)]
    )


def test_a_zone_that_this_machine_lacks_makes_only_its_role_unknown(world, foreign_zone):
    listed = world.run("roles list acme --json").json
    assert [each["status"] for each in listed] == ["UNKNOWN", "VACANT"]
    assert "local/Europe/Berlin" in world.run("check acme").out
    for command in ("report acme", "roles history acme desk", "agents acme", "doctor acme"):
        assert world.run(command).code in (0, 1, 3), command
    world.wait("25h")
    assert world.run("escalate acme").code == 3
    assert "role-unknown-desk" in world.ok("inbox list acme bo").out
    assert "role-vacant-other" in world.ok("inbox list acme bo").out
    assert world.run("roles repair acme desk").code == 1


@pytest.mark.parametrize("how", ["--active-hours 'daily Europe/Berlin'", "--active-hours ''"])
def test_a_new_zone_mends_it_and_its_holder_stays(world, foreign_zone, how):
    world.ok(f"roles define acme desk {how}")
    assert (status(world)["status"], status(world)["holders"]) == ("HELD", ["ann"])


def test_an_export_of_it_comes_in_whole(world, foreign_zone, tmp_path):
    world.ok(["export", "acme", tmp_path])
    world.ok("teams delete acme --yes")
    world.ok(["import", tmp_path])
    assert (status(world)["status"], status(world)["holders"]) == ("UNKNOWN", ["ann"])
