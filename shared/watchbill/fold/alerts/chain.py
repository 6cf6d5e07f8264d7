"""Who hears of a role's trouble, at each step of its chain."""

from collections.abc import Callable
from typing import NamedTuple

from watchbill.fold.inbox import addressed_role, role_address
from watchbill.fold.names import distinct, identity, same
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Ended

DEFAULT_FALLBACK = "human"
# An alert names few agents, so that its messages and outboxes fit in one write.
AGENTS_NAMED = 4

# The agents who hold a role of the same team just now.
HoldersOf = Callable[[str], tuple[str, ...]]


def _nobody(name: str) -> bool:
    return False


def first_told(
    role: Role, fallback: str, keeps_out: Callable[[str], bool] = _nobody
) -> tuple[str, ...]:
    """The maintainer, and the fallback too if the maintainer may be dark, or is a role."""
    maintainer = role.config.maintainer
    if maintainer is None or keeps_out(maintainer):
        return (fallback,)
    own_lease = role.lease_of(maintainer)
    last = role.last_holder
    went_dark = (
        same(maintainer, role.name)
        or addressed_role(maintainer)
        or isinstance(own_lease, Ended)
        # Evicting its dead lease does not bring it back.
        or (last and last.lapsed and same(last.agent, maintainer))
    )
    return distinct(maintainer, fallback) if went_dark else (maintainer,)


def self_addressed(role: str, maintainer: str) -> bool:
    return same(maintainer, role) or same(maintainer, role_address(role))


def steps_left(role: Role, passed: tuple[str, ...]) -> list[int]:
    """The steps of `escalate_to` that a round has yet to take. A name may be in it twice."""
    names = list(map(identity, role.config.escalate_to))
    return [
        step for step, name in enumerate(names, 1) if names[:step].count(name) > passed.count(name)
    ]


class Reached(NamedTuple):
    step: int
    # The names of `escalate_to` that the round has now paged or skipped.
    passed: tuple[str, ...]
    # Whose sinks hear, and whose inboxes do. The maintainer's inbox is not among those.
    told: tuple[str, ...]
    inboxes: tuple[str, ...]
    # Those of `told` for whom no sink takes the page.
    unreached: tuple[str, ...]


def page_from(
    role: Role,
    passed: tuple[str, ...] | None,
    fallback: str,
    holders_of: HoldersOf,
    has_sink: Callable[[str], bool],
    keeps_out: Callable[[str], bool] = _nobody,
) -> Reached:
    """Go on to the first step that reaches someone. If `passed` is None, a round begins.

    A role that nobody holds is skipped. A step with no sink gets its inbox message, and the page
    goes on to the next step and the fallback. A step is also skipped if `keeps_out` says so of its
    name or of a holder, and the fallback then stands in for the maintainer.
    """

    def is_out(name: str) -> bool:
        addressed = addressed_role(name)
        return keeps_out(name) or any(map(keeps_out, holders_of(addressed) if addressed else ()))

    maintainer = role.config.maintainer
    opening = fallback if maintainer is None or is_out(maintainer) else maintainer
    names = (opening, *role.config.escalate_to)
    first = told = first_told(role, fallback, is_out) if passed is None else ()
    left = steps_left(role, passed or ())
    done = [identity(name) for step, name in enumerate(names) if step and step not in left]
    inboxes: tuple[str, ...] = ()
    reached: tuple[str, ...] = ()
    step = 0
    for step in (0, *left) if first else left:
        name = names[step]
        done += [identity(name)] if step else []
        addressed = addressed_role(name)
        if step and is_out(name):
            continue
        if not (agents := holders_of(addressed)[:AGENTS_NAMED] if addressed else (name,)):
            continue
        told, inboxes = (
            distinct(*told, name, *agents),
            distinct(*inboxes, *(agents if step else ())),
        )
        if any(map(has_sink, (name, *agents))):
            reached = (name, *agents)
            break
        if not includes(told, fallback):
            told, inboxes = (*told, fallback), (*inboxes, fallback)
    unreached = tuple(each for each in told if not (includes(reached, each) or has_sink(each)))
    # The link in a page is made out to the first name.
    told = tuple(sorted(told, key=unreached.__contains__))
    return Reached(0 if first else step, tuple(done), told, inboxes, unreached)


def who_was_paged(told: tuple[str, ...], unreached: tuple[str, ...]) -> str:
    paged = ", ".join(each for each in told if not includes(unreached, each))
    return f"{paged or 'nobody'} (no sink for {', '.join(unreached)})" if unreached else paged


def includes(names: tuple[str, ...], name: str) -> bool:
    return any(same(each, name) for each in names)
