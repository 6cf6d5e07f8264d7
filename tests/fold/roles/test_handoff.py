import pytest
from msgspec.structs import replace

from tests.fold.roles.story import Story
from watchbill.fold.errors import BadInput, LeaseLost, Unreadable
from watchbill.fold.roles.claims import renew
from watchbill.fold.roles.leaving import hand_off
from watchbill.fold.roles.role import UnreadFile


@pytest.fixture
def role():
    story = Story("exclusive")
    story.claim("ann", "a")
    return story


def test_the_history_of_a_handoff_is_held_throughout(role):
    old = role.valid_tokens["ann"]
    offer = role.apply(hand_off, "ann", "bob", "a")
    assert role.valid_tokens == {"bob": offer.token} and offer.token > old
    assert [(each.kind, each.was, each.status) for each in role.events[2:]] == [
        ("handed_off", "HELD", "HELD"),
        ("claimed", "HELD", "HELD"),
    ]


@pytest.mark.parametrize("options", [{}, {"if_free": True}])
def test_the_successors_first_claim_adopts_the_token_and_gets_a_full_lease(role, options):
    offer = role.apply(hand_off, "ann", "bob")
    claimed = role.claim("bob", "b", **options)
    assert (claimed.outcome, claimed.lease.token) == ("adopted", offer.token)
    role.wait(hours=23)
    assert role.claim("bob", "b").outcome == "refreshed"


def test_an_offer_lapses_in_15_minutes_and_the_role_is_overdue_one_sla_after_it(role):
    role.wait(hours=5)
    role.apply(hand_off, "ann", "bob")
    role.wait(minutes=15, seconds=1)
    assert (role.status.status, role.status.overdue) == ("VACANT", False)
    role.wait(hours=23, minutes=45)
    assert role.status.overdue


def test_handing_off_to_the_contender_ends_the_contest(role):
    role.claim("bob")
    role.apply(hand_off, "ann", "bob")
    assert (role.status.status, list(role.valid_tokens)) == ("HELD", ["bob"])


def test_a_successor_who_already_shares_the_role_keeps_its_tenure():
    role = Story("shared")
    role.claim("ann")
    token = role.token("bob")
    role.apply(hand_off, "ann", "bob")
    assert role.valid_tokens == {"bob": token}


def test_only_the_holder_hands_off_and_not_to_itself(role):
    role.claim("bob")
    role.claim("ann", "newer")
    for agent, session in (("bob", ""), ("cy", ""), ("ann", "a")):
        with pytest.raises(LeaseLost):
            role.apply(hand_off, agent, "dee", session)
    with pytest.raises(BadInput):
        role.apply(hand_off, "ann", "ANN", "newer")


def test_a_renewal_never_begins_or_takes_over_a_tenure(role):
    assert role.apply(renew, "ann", "a").refreshes == 1
    with pytest.raises(LeaseLost, match="another session"):
        role.apply(renew, "ann", "other")
    role.wait(hours=25)
    with pytest.raises(LeaseLost):
        role.apply(renew, "ann", "a")


def test_no_renewal_or_handoff_clears_doubt_about_the_policy(role):
    role.role = replace(
        role.role, unread_import=UnreadFile(cause="its document has a typo", document=True)
    )
    for rule, *arguments in ((renew, "ann", "a"), (hand_off, "ann", "bob")):
        with pytest.raises(Unreadable, match="typo"):
            role.apply(rule, *arguments)
