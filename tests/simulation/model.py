"""What one role must answer when its requests come one at a time.

It restates the documented behaviour and imports nothing from the product, so a rule that is wrong
there is not also wrong here.
"""

from datetime import datetime, timedelta

from tests.simulation.model_mail import MAIL_RULES, briefing, mail_view
from tests.simulation.model_questions import QUESTION_RULES, questions_view
from tests.simulation.model_state import (
    EPOCH,
    FAILURES,
    NEVER,
    UNKNOWN_HOLDER,
    Ending,
    Lease,
    Place,
    Refused,
    Role,
    Stop,
)

MILLISECOND, HOUR = timedelta(milliseconds=1), timedelta(hours=1)
OFFER = timedelta(minutes=15)
TIME_TO_ADOPT = timedelta(seconds=15)
SPANS = {f"{each}m": timedelta(minutes=each) for each in (1, 10, 45, 180)} | {"never": None}
WAIT = {"error": "not_granted", "why": "still_stopping"}
STRAYS = {"error": "not_granted", "why": "running_on"}
BEHIND = {"error": "not_granted", "why": "others_wait"}
PLACE = timedelta(seconds=14)
HOLD_TTL = timedelta(seconds=60)
SPENT = {"error": "lease_lost", "why": "claim_spent"}


def step(role, verb, fields, now, clock_ms=None):
    """The role after a request, and the fields that its answer must have.

    `clock_ms` stands in for the clock in a new token, where the service's own reading is unknown.
    """
    return apply(role.at(now), verb, fields, clock_ms)


def apply(role, verb, fields, clock_ms=None):
    """As `step`, for a role that has been brought up to the request's time."""
    clock_ms = (role.now - EPOCH) // MILLISECOND if clock_ms is None else clock_ms
    try:
        after, answer = RULES[verb](role, fields, max(role.last_token + 1, clock_ms))
    except Refused as refusal:
        return role, refusal.answer
    return (role if after is role else after.tidied()), answer


def view(role):
    role = role.mail_freed()
    state, waits, overdue = role.status, role.waits, role.overdue
    return {
        "status": state,
        "reason": role.reason if state == "VACANT" else None,
        "registered": role.registered,
        "policy": role.policy,
        "sla_hours": role.sla / HOUR,
        "maintainer": role.maintainer,
        "dormant_until": role.parked_until,
        "escalate_to": role.escalate_to,
        "unattended_since": role.unattended_since,
        "overdue_at": role.overdue_at if role.registered and not role.idle else None,
        "overdue": overdue,
        "escalation_due": overdue and role.due,
        "taken_up": bool(role.holders),
        "max_holders": role.max_holders,
        "min_holders": role.min_holders,
        "understaffed": role.understaffed and not role.parked,
        "waiting": [place.agent for place in role.line],
        "failures": role.failures,
        "failing": role.failing and not role.parked,
        "last_ending": role.last and (role.last.agent, role.last.cause, role.last.exit_code),
        "stopping": sorted((stop.ending.agent, stop.ending.cause) for stop in waits),
        "stopping_until": max((stop.until for stop in waits), default=None),
        "running_on": {each.agent for each in role.seated_strays},
        "leases": sorted(
            (each.agent, each.fresh, each.token if each.fresh else None, each.summary, each.offered)
            for each in role.leases
        ),
        **mail_view(role),
        **questions_view(role),
    }


def claim(role, asked, next_token):
    if asked.get("if_free") and not asked.get("session"):
        asked = asked | {"session": asked["request_id"]}
    try:
        after, answer = _claim(role, asked, next_token)
    except Refused as refusal:
        if "wait_seconds" not in asked or refusal.answer["error"] != "not_granted":
            raise
        after = _queued(role, asked)
        place = after.place(*_caller(asked))
        answer = refusal.answer | {"position": place and after.line.index(place) + 1}
    begins = after is not role and answer.get("outcome") != "refreshed"
    if begins and asked.get("resumes", asked.get("request_id")) in role.spent:
        raise Refused(**SPENT)
    briefed = answer.get("outcome") in ("granted", "taken_over", "adopted")
    return after, answer | (briefing(after) if briefed else {})


def _claim(role, asked, next_token):
    if "resumes" in asked and _only_lapsed(role, asked):
        own, begun_by = role.lease(asked["agent"]), asked["resumes"]
        lease = Lease(*_caller(asked), role.now, role.now, _ttl(asked), own.summary if own else "")
        lease = lease._replace(token=asked["token"], begun_by=begun_by)
        role = role.acquitted(own).without_strays(token=lease.token).unmerged(lease.token)
        return _granted(role, lease, asked | {"supervised": True}, "resumed")
    if "token" in asked:
        return _refresh(role, _proved(role, asked), asked)
    agent, session = _caller(asked)
    mutex = any(map(asked.get, ("if_free", "supervised", "wait_seconds")))
    if mutex and not (role.registered or asked.get("undefined_ok")):
        raise Refused("bad_input")
    asked = asked | {"session": session}
    own = next((lease for lease in role.fresh if lease.agent == agent), None)
    new = Lease(agent, session, role.now, role.now, _ttl(asked), asked.get("summary", ""))
    new = new._replace(begun_by=asked.get("request_id"))
    if own and session in own.displaced and not asked.get("takeover"):
        raise Refused("lease_lost")
    if role.exclusive and any(each.agent != agent for each in role.holders):
        if mutex:
            raise Refused("not_granted")
        lease = _renewed(role, own, asked) if own else new
        lease = lease._replace(begun_by=lease.begun_by or new.begun_by)
        return role.holding(lease), {"error": "not_granted"}
    if not (own and own.valid):
        _require_turn(role, agent, session)
        return _granted(role, _short(role, new, asked)._replace(token=next_token), asked, "granted")
    if own.open_to(session):
        return _refresh(role, own, asked)
    if mutex and not asked.get("takeover"):
        raise Refused("not_granted")
    new = new._replace(token=next_token, displaced=own.displaced - {session} | {own.session})
    role = role.removed(own, "taken_over", "evicted").spending(own)
    if role.waits_for(agent):
        return role.holding(_offered(role, new)), _wait(role, agent)
    return _granted(role, _short(role, new, asked), asked, "taken_over")


def _only_lapsed(role, asked):
    """A hold may go on where it keeps nobody out, and nobody has ended or replaced its tenure."""
    own, token = role.lease(asked["agent"]), asked["token"]
    if not role.registered or role.seats or role.waits_for(asked["agent"]):
        return False
    if own and (own.fresh or own.token != token):
        return False
    return role.how_it_ended(token) in (None, "lapsed", "outage", "vanished")


def restored(role, now):
    """A backup's role in a new home. Any seat or message may be in use by a later hold."""
    role = role._replace(outages=(*role.outages, (role.now, now)))
    if not role.contended:
        return role.at(now)
    role = role._replace(desk=role.desk.left_to((), (), role.max_attempts))
    for lease in role.fresh:
        role = role.removed(lease, "evicted", "evicted")
    return after_restore(role.at(now), now)


def after_restore(role, restored_at):
    unknown = Ending(UNKNOWN_HOLDER, None, "restored", restored_at)
    return role._replace(
        stops=role.stops | {Stop(unknown, "", restored_at + HOLD_TTL, True, False)}
    )


def _require_turn(role, agent, session):
    if role.seats and len(role.holders) >= role.seats:
        raise Refused("not_granted")
    _require_stopped(role, agent)
    seated = [each.agent for each in (*role.holders, *role.seated_strays)]
    seated += [stop.ending.agent for stop in role.waits]
    place = role.place(agent, session)
    before = role.line[: role.line.index(place)] if place else role.line
    # An id needs one seat however many of its sessions wait, and none while it has one.
    ahead = {each.agent for each in before} - set(seated)
    if agent in ahead or (role.seats and len(seated) + len(ahead) >= role.seats):
        raise Refused(**BEHIND)


def _queued(role, asked):
    agent, session = _caller(asked)
    own, place = role.lease(agent), role.place(agent, session)
    if "token" in asked or (own and own.valid and own.open_to(session)):
        return role
    if not place:
        place = Place(agent, session, role.now + PLACE, asked.get("request_id"))
        role = role._replace(line=(*role.line, place))
    # No line here is long enough for its end to be renewed sooner.
    elif place.until - role.now <= timedelta(seconds=6):
        kept = place._replace(until=role.now + PLACE)
        role = role._replace(line=tuple(kept if each == place else each for each in role.line))
    if own and own.fresh and not own.token and own.session == session:
        # The claim that now waits may be the one that made the contender.
        retired = {own.begun_by, *own.refreshed_by} - {None, asked.get("request_id")}
        role = role.removed(own, "released", "released")._replace(spent=role.spent | retired)
    return role


def _withdrawn(role, asked):
    place = role.place(*_caller(asked))
    if place and place.taken_by:
        role = role._replace(spent=role.spent | {place.taken_by})
    return role.out_of_line(place)


def _short(role, lease, asked):
    """`waited` is how long the server kept the request."""
    return lease._replace(ends_by=role.now + PLACE if asked.get("waited") else None)


def renew(role, asked, _):
    """A beat that names the role."""
    own = _held(role, asked)
    if not own.open_to(asked["session"]) or (own.offered and role.waits_for(own.agent)):
        raise Refused("lease_lost")
    role, answer = _refresh(role, own, {"session": asked["session"]})
    if "activity" in asked:
        role = role._replace(desk=role.desk.told(own.token, asked["activity"], role.now))
    return role, {"token": own.token, "expires_at": answer["expires_at"]}


def release(role, asked, _):
    if "token" not in asked and role.place(*_caller(asked)):
        role = _withdrawn(role, asked)
        if _caller(asked) not in [(each.agent, each.session) for each in role.fresh]:
            return role, {"released": True, "status": role.status}
    own = _proved(role, asked) if "token" in asked else _any(role, asked)
    if "token" not in asked and own.fresh and asked["session"] in own.displaced:
        raise Refused("lease_lost")
    role = _given_up(role, own, asked, "failed" if asked.get("failed") else "released")
    if asked.get("failed") and own.token and not (own.fresh or own.promised):
        role = role.failed(own.since, role.now)
    return role, {"released": True, "status": role.status}


def finish(role, asked, _):
    """A hold says that its work has stopped, or never began."""
    token, failure, caller = asked.get("token"), asked.get("failure"), _caller(asked)
    own = next((each for each in role.fresh if (each.agent, each.session) == caller), None)
    current = bool(own and token and own.token == token)
    answer = {"released": current, "ending": None if current else role.how_it_ended(token)}
    if "claim_id" in asked and (role.exists or role.deleted):
        role = role._replace(spent=role.spent | {asked["claim_id"]})
    role = _withdrawn(role, asked).without_strays(agent=caller[0], session=caller[1])
    role = role.unmerged(asked.get("token"))
    stops = {each for each in role.stops if (each.ending.agent, each.session) == caller}
    last, kept = role.last, {each.ending for each in role.stops}
    for stop in stops:
        role = _stopped(role._replace(stops=role.stops - {stop}), stop.ending, asked, stop.own)
    outran = last and not stops and last not in kept and last.proven and last.cause not in FAILURES
    if outran and (last.agent, last.token) == (asked["agent"], token):
        role = _stopped(role, last, asked, True)
    if own:
        cause, code = (failure, asked.get("exit_code")) if current else (None, None)
        role = _given_up(role, own, asked, cause or "released", stopped=True, exit_code=code)
        role = role.cleared() if current and not failure else role
    return role, answer | {"status": role.mail_freed().status}


def handoff(role, asked, next_token):
    own = _proved(role, asked) if "token" in asked else _held(role, asked)
    role = _given_up(role, own, asked, "handed_off")
    heir = role.lease(asked["to"])
    if not (heir and heir.valid):
        if role.seats and len(role.holders) >= role.seats:
            raise Refused("not_granted")
        heir = _offered(role, Lease(asked["to"], "", role.now, role.now, token=next_token), OFFER)
        role = role.holding(heir)
    return role, {"token": heir.token, "status": role.status, "expires_at": role.end_of(heir)}


def verify(role, asked, _):
    lease = _proved(role, asked)
    if lease.offered:
        _require_stopped(role, lease.agent)
    return role, {"valid": True, "agent": lease.agent, "expires_at": role.end_of(lease)}


def status(role, asked, _):
    return role, view(role)


def define(role, asked, next_token):
    turns_exclusive = not role.exclusive and asked.get("policy") == "exclusive"
    keys = ("policy", "maintainer", "alert_after_failures", "escalate_to", "active_hours")
    keys += ("max_holders", "min_holders", "max_attempts")
    spans = ("escalate_after", "repeat_after", "respond_within")
    spans = {key: SPANS[asked[key]] for key in spans if key in asked}
    role = role._replace(
        team_parked_until=role.team_parked_until if role.registered else asked.get("team_park"),
        **spans,
        exists=True,
        registered=True,
        sla=timedelta(hours=asked["sla_hours"]) if "sla_hours" in asked else role.sla,
        unattended_since=role.unattended_since if role.registered else role.now,
        **{k: getattr(Role(), k) if asked[k] == "" else asked[k] for k in keys if k in asked},
    )
    if role.seats and max(role.min_holders, role.max_holders or 1) > role.seats:
        raise Refused("bad_input")
    role = role.shortage_noted(role.now)
    for lease in role.fresh if turns_exclusive else ():
        if lease.promised or (lease.token and lease.ends_by):
            role = role.removed(lease, "redefined", "evicted")
        else:
            role = role.holding(lease._replace(token=None))
    role = role.at(role.now)
    if turns_exclusive and role.fresh and not (role.waits or role.seated_strays):
        newest = role.fresh[-1]._replace(token=next_token, ends_by=None)
        since = max(role.unattended_since, newest.refreshed)
        role = role.holding(newest)._replace(unattended_since=since).recovered(role.now)
    return role, view(role)


def park(role, asked, _):
    until = datetime.fromisoformat(asked["until"]) if "until" in asked else None
    if until and until <= role.now:
        raise Refused("bad_input")
    if not role.registered:
        raise Refused("not_found")
    role = role._replace(parked_until=until)
    if until is None and (role.team_parked_until or role.now) > role.now:
        role = role._replace(team_parked_until=None)
    return role, view(role)


def follow_team(role, asked, _):
    """A team's park or unpark reaches the role. `team_park` is the park as the request read it."""
    return role._replace(team_parked_until=asked["team_park"]), {}


def evict(role, asked, _):
    agent = asked["agent"]
    known = [each.agent for each in (*role.strays, *(stop.ending for stop in role.stops))]
    both = {e.agent for e in role.seated_strays} & {e.agent for e in role.fresh}
    if not (asked.get("force") and agent in both) and (role.lease(agent) or agent not in known):
        lease = _any(role, asked)
        role = role.removed(lease, "evicted", "evicted").spending(lease)
    if asked.get("force"):
        stops = (s._replace(forced=True) if s.ending.agent == agent else s for s in role.stops)
        role = role._replace(stops=frozenset(stops)).without_strays(agent=agent)
    return role, view(role)


def delete(role, asked, _):
    if not role.exists:
        raise Refused("not_found")
    role = role.spending(*role.leases)
    for lease in role.holders:
        role = role.removed(lease, "deleted", "evicted")
    kept = {
        name: getattr(role, name)
        for name in ("now", "last_token", "marked", "stops", "strays", "spent")
    }
    desk = role.desk.outliving_its_role()
    return Role(deleted=True, outages=role.outages, desk=desk, **kept), {"deleted": True}


RULES = {
    **{rule.__name__: rule for rule in (claim, renew, release, finish, handoff, verify, status)},
    **{rule.__name__: rule for rule in (define, park, evict, delete)},
    "unpark": park,
    **dict.fromkeys(("teams/park", "teams/unpark"), follow_team),
    **dict.fromkeys(("sweep", "alerts/ack", "link"), status),
    **MAIL_RULES,
    **QUESTION_RULES,
}


def _ttl(asked):
    return timedelta(seconds=asked["ttl_seconds"]) if "ttl_seconds" in asked else None


def _caller(asked):
    return asked["agent"], asked.get("session", "")


def _require_stopped(role, agent):
    if role.waits_for(agent):
        raise Refused(**_wait(role, agent))


def _wait(role, agent):
    return WAIT if min(role.waits_for(agent)) < NEVER else STRAYS


def _offered(role, lease, least=TIME_TO_ADOPT):
    wait = max(set(role.waits_for(lease.agent)) - {NEVER}, default=role.now) - role.now
    return lease._replace(offered=True, ttl=max(least, wait + TIME_TO_ADOPT))


def _renewed(role, lease, asked):
    ids, label = lease.refreshed_by, asked.get("request_id")
    if "token" not in asked and label not in (None, lease.begun_by, *ids):
        ids = (*ids, label)[-2:]
    return lease._replace(
        refreshed=role.now,
        refreshed_by=ids,
        ends_by=None,
        ttl=_ttl(asked) or lease.ttl,
        summary=asked.get("summary", lease.summary),
    )


def _refresh(role, lease, asked):
    renewed, session = _renewed(role, lease, asked), asked.get("session", "")
    if lease.offered:
        _require_stopped(role, lease.agent)
        adopted = renewed._replace(
            offered=False,
            since=role.now,
            ttl=_ttl(asked),
            session=session,
            begun_by=asked.get("request_id"),
        )
        return _granted(role, _short(role, adopted, asked), asked, "adopted")
    if session != lease.session and role.end_of(renewed) < role.now + _length(role, lease):
        renewed = renewed._replace(ttl=lease.ttl)
    renewed = _short(role, renewed, asked) if lease.ends_by else renewed
    return _granted(role, renewed, asked, "refreshed")


def _length(role, lease):
    return role.end_of(lease) - lease.refreshed


def _granted(role, lease, asked, outcome):
    end = role.end_of(lease)
    if lease.promised or (asked.get("supervised") and asked["session"] == lease.session):
        lease = lease._replace(promised=max(end, lease.promised or end))
        heard = asked.get("session") == lease.session and asked.get("staked_at")
        said = asked.get("runs_on") and asked.get("session") == lease.session
        lease = lease._replace(runs_on=lease.runs_on or bool(said) or outcome == "resumed")
        if lease.runs_on and not role.seats:
            lease = lease._replace(unlimited_at=role.now)
        elif heard and lease.unlimited_at and heard > lease.unlimited_at:
            lease = lease._replace(unlimited_at=None)
    if outcome not in ("refreshed", "resumed"):
        role = role.old_strays_merged()
    role = role.out_of_line(role.place(lease.agent, lease.session))
    role = role.holding(lease)._replace(unattended_since=role.now).recovered(role.now)
    at_stake = (*role.line, *(each for each in role.desk.letters if each.state == "taken"))
    return role, {
        "outcome": outcome,
        "token": lease.token,
        "status": role.status,
        "expires_at": end,
        "seat_at_stake": bool(role.seats) or lease.agent in [each.agent for each in at_stake],
        "staked_at": role.now if role.seats and lease.unlimited_at else None,
    }


def _given_up(role, lease, asked, cause, **how):
    own = lease.session != "" and _caller(asked) == (lease.agent, lease.session)
    proven = own or "token" in asked
    role = role.removed(lease, cause, "released", own=own, proven=proven, **how).spending(lease)
    role = role._replace(unattended_since=role.now) if lease.valid else role
    clean = lease.valid and cause not in FAILURES and not (lease.promised or lease.offered)
    return role.cleared() if clean else role


def _stopped(role, known, asked, own):
    """Work that gave the role up by itself is still judged by how it then ends."""
    ending, failure = known._replace(exit_code=asked.get("exit_code")), asked.get("failure")
    if own and ending.token == asked.get("token") and ending.cause not in FAILURES:
        role = role.failed(ending.began, ending.at) if failure else role.cleared()
        ending = ending._replace(cause=failure or ending.cause)
    return role._replace(last=ending if role.last == known else role.last)


def _any(role, asked):
    if lease := role.lease(asked["agent"]):
        return lease
    raise Refused("not_found")


def _held(role, asked):
    lease = role.lease(asked["agent"])
    if lease and lease.valid and asked["session"] not in lease.displaced:
        return lease
    raise Refused("lease_lost")


def _proved(role, asked):
    for lease in role.fresh:
        if lease.token == asked["token"] and asked.get("agent", lease.agent) == lease.agent:
            return lease
    raise Refused("lease_lost", ending=role.how_it_ended(asked["token"]))
