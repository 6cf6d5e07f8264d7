"""Bugs to patch into the product, each with the promise that it must break."""

from contextlib import suppress
from datetime import timedelta

from msgspec.structs import replace

from tests.simulation import planted_mail
from tests.simulation.promises import Promise
from watchbill.fold.alerts import chain, conditions, escalation, links, outbox, trouble
from watchbill.fold.alerts import next_check as schedule
from watchbill.fold.alerts.conditions import Condition
from watchbill.fold.errors import Unreachable
from watchbill.fold.outages import Outage
from watchbill.fold.roles import (
    change,
    claims,
    failures,
    leaving,
    queue,
    refusals,
    supervision,
    wanted,
)
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.ending import FAILURES, Cause
from watchbill.fold.roles.hours import parse_hours
from watchbill.fold.times import epoch_ms
from watchbill.operations.flat_role import FlatIncident, FlatRole
from watchbill.repository import holdings, reindex, roles
from watchbill.repository.layout import sink_key
from watchbill.repository.receipts import Receipt
from watchbill.repository.roles import OpenRole
from watchbill.service import leases, reconciling
from watchbill.service.alerts import sweep

commit, next_check = OpenRole.commit, roles.next_check
queue_alerts, refused = sweep.queue_alerts, outbox.refused
claim, due_roles, spend_claims = claims.claim, sweep._due_roles, RoleChange.spend_claims
next_page, steps_left, write_to = trouble.next_page, chain.steps_left, escalation.write_to
admitted, to_role, sendable = queue.admitted, FlatRole.to_role, outbox.sendable
news_at, linked_incident = schedule._news_at, links.linked_incident


def notice_after_the_marker(opened, ctx, swept=False):
    mail = opened.change.messages
    daily = [each for each in mail if each.name.endswith(f"role-vacant-{each.role}.md")]
    opened.change.messages = [each for each in mail if each not in daily]
    commit(opened, ctx, swept=swept)
    opened.change.messages = daily
    ctx.store.commit(opened.mail())


def success_without_storing(opened, ctx, swept=False):
    with suppress(Unreachable):
        commit(opened, ctx, swept=swept)


def token_from_the_clock_alone(change):
    change.update(last_token=epoch_ms(change.now))
    return change.role.last_token


def checked_a_second_late(*arguments, **options):
    at = next_check(*arguments, **options)
    return at and at + timedelta(seconds=1)


def refusal_taken_for_delivery(box, sent, refusal, taker, now):
    if refusal.permanent:
        return refused(box, sent, refusal, taker, now)
    return outbox.delivered(box, sent, taker, now)


def no_recovery_from(kind):
    def queue(ctx, sinks, team, role, alerts, *more):
        alerts = [each for each in alerts if (each.kind, each.about) != ("recovered", kind)]
        return queue_alerts(ctx, sinks, team, role, alerts, *more)

    return queue


def recoveries_with(changed):
    def queue(ctx, sinks, team, role, alerts, *more):
        alerts = [replace(a, **changed(a)) if a.kind == "recovered" else a for a in alerts]
        return queue_alerts(ctx, sinks, team, role, alerts, *more)

    return queue


def next_page_forgetting(**fields):
    def forgetful(role, incident):
        return next_page(role, replace(FlatIncident.of(incident), **fields).to_incident())

    return forgetful


def step_a_second_early(role, incident):
    step, at = next_page(role, incident)
    return step, at - timedelta(seconds=bool(step))


def repeat_at_half_time(role, incident):
    seconds = role.config.repeat_after
    halved = replace(role.config, repeat_after=seconds if seconds == "never" else seconds / 2)
    return next_page(replace(role, defined=halved), incident)


def never_repeated(role, incident):
    return next_page(replace(role, defined=replace(role.config, repeat_after="never")), incident)


def no_news_in_inboxes(change, members, alert, daily=False):
    write_to(change, members if alert.is_page else (), alert, daily)


def due_while_acknowledged(role, incident, now):
    return now if incident.acknowledged else news_at(role, incident, now)


def counted_anew_if_outlasted(before, ending):
    return failures.one_more(None if before and before.outlasted else before, ending)


def any_incident(incidents, link):
    found = [each for each in incidents if each.is_open and not each.subject]
    return found[0] if found else linked_incident(incidents, link)


def throttle_taken_for_delivery(box, sent, refusal, taker, now):
    if refusal.throttled:
        return outbox.delivered(box, sent, taker, now)
    return refused(box, sent, refusal, taker, now)


def winter_time_all_year(text, timezone):
    return parse_hours(text.replace("Europe/Berlin", "Etc/GMT-1"), timezone)


def marker_overlooked(change, fallback):
    change.role = replace(change.role, marker=None)
    return escalation.review(change, fallback)


def first_due_role_skipped(ctx):
    return (page[1:] for page in due_roles(ctx))


def any_role_is_a_mutex(change, asked):
    return claim(change, replace(asked, undefined_ok=True))


def spent_only_by_leaving(change, lease, but=None):
    if not (but or change.events):
        spend_claims(change, lease)


def admitted_with(changed):
    return lambda role, line: admitted(changed(role) if role.config.max_holders else role, line)


def one_more_seat(role):
    return replace(role, defined=replace(role.config, max_holders=role.config.max_holders + 1))


def all_stopped(role):
    return replace(role, tenures=(*role.leases, *role.waiting))


def upgraded_without(**fields):
    return lambda role: to_role(replace(role, **fields))


def upgraded_with(**fields):
    def upgrade(role):
        new = to_role(role)
        changed = tuple(replace(each, **fields) for each in new.incidents)
        return replace(new, incidents=changed)

    return upgrade


def old_pages_never_held(box, role):
    return tuple(each for each in box.pending if not each.incident or each in sendable(box, role))


def without(items, left_out):
    return tuple(each for each in items if each is not left_out)


def resumes_whatever_happened(change, agent, *more):
    return not claims.fresh_lease(change.role, agent)


def confirmed_by(confirms):
    def seatless_at(change, lease, staked_at):
        if change.role.config.seats:
            return None if confirms(staked_at) else lease.seatless_at
        return change.now

    return seatless_at


def old_work_forgotten(change):
    for each in change.role.running_on[: -supervision.RUNNING_ON_KEPT]:
        change.end(each)


BUGS = {
    "work that runs on has no seat": (supervision, "seatless_at", lambda *_: None, Promise.RUNS_ON),
    "any renewal confirms": (
        supervision,
        "seatless_at",
        confirmed_by(lambda at: True),
        Promise.RUNS_ON,
    ),
    "a late copy confirms": (
        supervision,
        "seatless_at",
        confirmed_by(bool),
        Promise.RUNS_ON,
    ),
    "old work forgotten": (supervision, "merge_running_on", old_work_forgotten, Promise.RUNS_ON),
    "outage overlooked": (Outage, "explains", lambda *lease: False, Promise.OUTAGE),
    "any tenure resumes": (supervision, "may_resume", resumes_whatever_happened, Promise.RESUMES),
    "restore frees a seat": (
        reconciling,
        "wait_for_unknown_work",
        lambda *_: None,
        Promise.RESTORE,
    ),
    "restore forgets later roles": (roles, "unknown_work_until", lambda *_: None, Promise.RESTORE),
    "dropped version condition": (roles, "version_of", lambda item: None, Promise.RULES),
    "holder overlooked": (queue, "has_turn", lambda *caller: True, Promise.ONE_TOKEN),
    "no token counter": (
        RoleChange,
        "issue_token",
        token_from_the_clock_alone,
        Promise.TOKENS_GROW,
    ),
    "failed write acknowledged": (
        OpenRole,
        "commit",
        success_without_storing,
        Promise.NOTHING_LOST,
    ),
    "no receipts": (Receipt, "writes", lambda receipt, reply: [], Promise.ONCE),
    "marker apart from notice": (OpenRole, "commit", notice_after_the_marker, Promise.ONE_MARKER),
    "marker ignored": (sweep, "review", marker_overlooked, Promise.ONE_MARKER),
    "index entry too late": (roles, "next_check", checked_a_second_late, Promise.ON_TIME),
    "no check when a hold lapses": (
        conditions.runs,
        "_lapses_could_fail",
        lambda role: False,
        Promise.ON_TIME,
    ),
    "due role skipped": (sweep, "_due_roles", first_due_role_skipped, Promise.ESCALATED),
    "no wait for work": (
        queue,
        "admitted",
        lambda role, line: admitted(all_stopped(role), line),
        Promise.ONE_ACTOR,
    ),
    "one seat too many": (queue, "admitted", admitted_with(one_more_seat), Promise.SEATS),
    "stopping work has no seat": (queue, "admitted", admitted_with(all_stopped), Promise.SEATS),
    "handoff above the maximum": (
        refusals,
        "require_seat_to_pass_on",
        lambda change: None,
        Promise.SEATS,
    ),
    "newcomer goes first": (
        queue,
        "admitted",
        lambda role, line: admitted(role, line[::-1]),
        Promise.IN_ORDER,
    ),
    "place never renewed": (queue, "keep_places", lambda *each: None, Promise.NO_STARVING),
    "no slack for a late ask": (queue, "LATE_ASK", timedelta(), Promise.NO_STARVING),
    "place lasts a minute": (queue, "PLACE", timedelta(minutes=1), Promise.DEAD_WAITER),
    "full lease for the dead": (
        claims.Claim,
        "delayed",
        property(lambda asked: False),
        Promise.DEAD_WAITER,
    ),
    "waiter contends": (
        claims.Claim,
        "mutex",
        property(lambda asked: asked.if_free or asked.supervised),
        Promise.ONLY_WAITS,
    ),
    "no understaffed alert": (
        conditions.Understaffed,
        "applies_to",
        lambda row, role: False,
        Promise.ESCALATED,
    ),
    "undefined role taken": (claims, "claim", any_role_is_a_mutex, Promise.MUTEX),
    "released claim forgotten": (
        leases,
        "spent_key",
        lambda *ids: sink_key("none"),
        Promise.LATE_CLAIM,
    ),
    "vanishing is no failure": (
        change,
        "FAILURES",
        without(FAILURES, Cause.VANISHED),
        Promise.FAILURES,
    ),
    "long run forgets the count": (change, "one_more", counted_anew_if_outlasted, Promise.FAILURES),
    "recovery whatever the failed runs' length": (failures, "STEADY_FACTOR", 0, Promise.FAILURES),
    "contender lasts": (change, "CONTENDER_ALONE", timedelta(hours=1), Promise.CONTENDER),
    "one contender told": (leaving, "CONTENDERS_TOLD", 1, Promise.CONTENDER),
    "contest alerted early": (
        conditions.staffing,
        "CONTEST",
        timedelta(minutes=1),
        Promise.TRUE_ALERT,
    ),
    "no failing alert": (
        conditions.Failing,
        "applies_to",
        lambda row, role: False,
        Promise.ESCALATED,
    ),
    "wrong incident ended": (
        sweep,
        "queue_alerts",
        recoveries_with(lambda a: {"incident": a.id}),
        Promise.RECOVERY,
    ),
    "recovery to one name": (
        sweep,
        "queue_alerts",
        recoveries_with(lambda a: {"recipients": a.recipients[-1:]}),
        Promise.RECOVERY,
    ),
    "no news in inboxes": (escalation, "write_to", no_news_in_inboxes, Promise.INBOXES),
    "step skipped": (chain, "steps_left", lambda *each: steps_left(*each)[-1:], Promise.CHAIN),
    "step early": (trouble, "next_page", step_a_second_early, Promise.CHAIN),
    "repeat early": (trouble, "next_page", repeat_at_half_time, Promise.CHAIN),
    "no repeat": (trouble, "next_page", never_repeated, Promise.PAGED_AGAIN),
    "relapse unpaged": (
        trouble,
        "next_page",
        next_page_forgetting(returned_at=None),
        Promise.PAGED_AGAIN,
    ),
    "acknowledgement ignored": (
        trouble,
        "next_page",
        next_page_forgetting(acknowledged=None),
        Promise.ACK,
    ),
    "new kind not covered": (trouble, "covering_ack", lambda *each: None, Promise.ACK),
    "acknowledgement outlives recovery": (
        trouble,
        "is_well",
        lambda role, at: False,
        Promise.ACK_ENDS,
    ),
    "link to any incident": (links, "linked_incident", any_incident, Promise.ACK),
    "paged while quiet": (Condition, "suppressible", False, Promise.QUIET_PARK),
    "clocks never change": (wanted, "parse_hours", winter_time_all_year, Promise.RULES),
    "flapping settles early": (trouble, "FLAPPING", timedelta(minutes=10), Promise.SETTLED),
    "due for ever": (schedule, "_news_at", due_while_acknowledged, Promise.RESTS),
    "evicted claim forgotten": (
        RoleChange,
        "spend_claims",
        spent_only_by_leaving,
        Promise.LATE_CLAIM,
    ),
    "no retry after a 429": (outbox, "refused", throttle_taken_for_delivery, Promise.DELIVERED),
    "no retry after a 503": (outbox, "refused", refusal_taken_for_delivery, Promise.DELIVERED),
    **{
        f"no recovery from {kind}": (
            sweep,
            "queue_alerts",
            no_recovery_from(kind),
            Promise.LAST_WORD,
        )
        for kind in ("vacant", "understaffed", "failing", "contested")
    },
    "park ignored": (outbox, "sendable", lambda box, role: box.pending, Promise.QUIET_PARK),
    "lease not indexed": (roles, "holdings_of", lambda role: [], Promise.ROLE_MAIL),
}

# Only a seed that begins from a store of 0.1.0's can catch these.
UPGRADE_BUGS = {
    "vacancy forgotten": (
        FlatRole,
        "to_role",
        upgraded_without(vacancy=None),
        Promise.UPGRADE,
    ),
    "contest forgotten": (
        FlatRole,
        "to_role",
        upgraded_without(contest_alerted=None),
        Promise.UPGRADE,
    ),
    "old recipients lost": (
        FlatRole,
        "to_role",
        upgraded_with(recipients=("bo",)),
        Promise.RECOVERY,
    ),
    "old lease not indexed": (holdings, "holdings_of", lambda role: [], Promise.ROLE_MAIL),
    "old due time kept": (reindex, "_place", lambda ctx, item: False, Promise.RECOVERY),
    "old page ignores a park": (outbox, "sendable", old_pages_never_held, Promise.QUIET_PARK),
}
MAIL_BUGS = planted_mail.BUGS | {
    "no recovery from unserved": (
        sweep,
        "queue_alerts",
        no_recovery_from("unserved"),
        Promise.LAST_WORD,
    )
}
BUGS |= UPGRADE_BUGS | MAIL_BUGS
