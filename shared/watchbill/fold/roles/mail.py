"""Taking a role's mail and finishing it, and saving checkpoints. Each checks the tenure."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from watchbill.fold.alerts.markers import VACANCY_TOPIC
from watchbill.fold.errors import LeaseLost, NoMail, NotGranted
from watchbill.fold.inbox import SENDER, Handled, Message, message_name
from watchbill.fold.limits import MESSAGES_BEGUN, REASON_BYTES
from watchbill.fold.names import same
from watchbill.fold.presence import Activity, ActivityState
from watchbill.fold.record import recast
from watchbill.fold.roles import claims
from watchbill.fold.roles.change import Reach, RoleChange, status_at
from watchbill.fold.roles.events import EventKind
from watchbill.fold.roles.mailbox import (
    Begun,
    Checkpoint,
    Free,
    LastCheckpoint,
    Mailbox,
    Oldest,
    SetAside,
    Taken,
)
from watchbill.fold.roles.role import Role
from watchbill.fold.roles.tenure import Holding
from watchbill.fold.times import stamp

# The wait after a message's first failure. Each further one multiplies it.
FIRST_BACKOFF, BACKOFF_FACTOR, LONGEST_BACKOFF = timedelta(seconds=1), 4, timedelta(minutes=10)
# An idle worker on a stack asks this often, so a message starts within five seconds.
ASK_SECONDS = 4.0
# A checkpoint and its copies are one write, which has a limit.
CHECKPOINTED_MESSAGES = 10


def holder(change: RoleChange, agent: str, session: str, token: int | None) -> Holding:
    """The caller's tenure. Its id is not enough, since a successor may have the same one."""
    if token is None:
        lease = claims.own_tenure(change, agent, session)
    else:
        lease = claims.tenure(change, token, agent)
    if not isinstance(lease, Holding):
        raise LeaseLost(f"{agent} has been offered {change.role.name}; claim it first")
    if token is None and not lease.open_to(session):
        raise LeaseLost(f"another session holds {change.role.name} as {lease.agent}")
    return lease


def is_work(message: Message) -> bool:
    """Whether a new message to a role counts. A notice must not raise an alert of its own."""
    notice = message.sender == SENDER or message.topic.startswith(VACANCY_TOPIC)
    return not (notice or message.reply_to)


def name_next(change: RoleChange, sender: str, topic: str) -> str:
    """A name that no earlier message to the role has had, and that sorts after them all."""
    box = change.role.mailbox
    name = message_name(change.now, sender, topic, after=box.last_sent)
    _set(change, replace(box, last_sent=name))
    return name


def arrive(change: RoleChange, message: Message) -> None:
    """A counted message has been put in the role's inbox."""
    box, first = change.role.mailbox, Oldest(name=message.name, at=message.at)
    if known := box.first_unbegun:
        first = Oldest(name=min(known.name, first.name), at=min(known.at, first.at))
    _set(change, replace(box, unbegun=box.unbegun + 1, first_unbegun=first))


def arrive_begun(change: RoleChange, message: Message, attempts: int, not_before: datetime) -> None:
    """As `arrive`, for a message that has had attempts already, or must not be taken yet."""
    box = change.role.mailbox
    if len(box.begun) < MESSAGES_BEGUN:
        free, sent_at = Free(not_before=not_before), message.at if message.counted else None
        entry = Begun(name=message.name, state=free, sent_at=sent_at, attempts=attempts)
        _set(change, box.with_entry(entry))
    elif message.counted:
        arrive(change, message)


def arrive_by_import(change: RoleChange, message: Message) -> None:
    """An exported role has counted its own mail already, from its oldest message on."""
    first = change.role.mailbox.first_counted
    if message.handled:
        if not change.role.mailbox.moved_aside:
            count_aside(change, 1, min(message.handled.at, change.now), message.handled.failure)
    elif first is None or message.name < first:
        arrive(change, message)


def depart(change: RoleChange, name: str, counted: bool, later: Iterator[Oldest]) -> None:
    """A message has left the inbox. `later` reads the counted ones after it, so it is lazy."""
    box = change.role.mailbox
    _set(change, box.without(name) if box.entry(name) else _one_less(box, name, counted, later))


def _one_less(box: Mailbox, name: str, counted: bool, later: Iterator[Oldest]) -> Mailbox:
    """The message is no longer among those that have no entry."""
    first = box.first_unbegun
    if first and first.name == name:
        first = next((each for each in later if not box.entry(each.name)), None)
    elif not counted:
        return box
    return replace(box, unbegun=max(box.unbegun - 1, 1) if first else 0, first_unbegun=first)


def count_aside(change: RoleChange, more: int, at: datetime, failure: str | None = None) -> None:
    """Counted messages have entered the set-aside mail, or left it if `more` is negative."""
    box = change.role.mailbox
    moved = max(box.moved_aside + more, 0)
    since = (box.aside_since or at) if moved else None
    failure = failure if more else box.aside_failure
    _set(change, replace(box, moved_aside=moved, aside_since=since, aside_failure=failure))


def recount(change: RoleChange, counted: Sequence[Oldest], aside: int) -> None:
    """Count the mail afresh, for a record that may have missed some."""
    box, stored = change.role.mailbox, {each.name for each in counted}
    begun = {each.name: each for each in box.begun if each.name in stored or not each.counted}
    unbegun = [each for each in counted if each.name not in begun]
    box = replace(
        box,
        begun=tuple(begun.values()),
        unbegun=len(unbegun),
        first_unbegun=unbegun[0] if unbegun else None,
        moved_aside=aside,
        aside_since=(box.aside_since or change.now) if aside else None,
        aside_failure=box.aside_failure if aside == box.moved_aside else None,
    )
    _set(change, box)


def taken_already(role: Role, lease: Holding, request_id: str | None, one: bool) -> Begun | None:
    """What a take gives again: its own earlier answer, or with `one` any that the tenure has."""
    for entry, taken in role.mailbox.taken:
        if taken.token == lease.token and (one or (request_id and taken.request_id == request_id)):
            return entry
    return None


def may_take(change: RoleChange, name: str) -> bool:
    box = change.role.mailbox
    entry = box.entry(name)
    return entry.is_free(change.now) if entry else len(box.begun) < MESSAGES_BEGUN


def is_past_all_free(change: RoleChange, name: str) -> bool:
    """While no more can be begun, only a message that has been begun already can be taken."""
    begun = change.role.mailbox.begun
    later = (each for each in begun if each.name > name and each.is_free(change.now))
    return len(begun) >= MESSAGES_BEGUN and not any(later)


def take(
    change: RoleChange,
    lease: Holding,
    name: str,
    sent_at: datetime | None,
    later: Iterator[Oldest],
    request_id: str | None = None,
) -> Begun:
    """`sent_at` is None unless the message counts. `later` is as for `depart`."""
    box = change.role.mailbox
    state = Taken(agent=lease.agent, token=lease.token, since=change.now, request_id=request_id)
    if entry := box.entry(name):
        entry = replace(entry, state=state, attempts=entry.attempts + 1)
    else:
        entry = Begun(name=name, state=state, sent_at=sent_at)
        box = _one_less(box, name, entry.counted, later)
    _set(change, box.with_entry(entry))
    return entry


def reject(change: RoleChange, entry: Begun, cause: str) -> None:
    """Set aside a message that cannot be read, so that it holds up no other."""
    entry = entry.failed(cause[:REASON_BYTES], change.now, 0, change.now)
    _set(change, change.role.mailbox.with_entry(entry))


def nothing_free(change: RoleChange) -> NoMail:
    soonest = next_retry(change.role, change.now)
    pause = min((soonest - change.now).total_seconds(), ASK_SECONDS) if soonest else ASK_SECONDS
    until = f" before {stamp(soonest)}" if soonest else ""
    words = f"role {change.role.name} has no message to take{until}"
    return NoMail(words, retry_after_seconds=pause, retry_at=soonest)


def next_retry(role: Role, now: datetime) -> datetime | None:
    """When the next backoff ends."""
    ends = (each.state.not_before for each in role.mailbox.begun if isinstance(each.state, Free))
    return min((at for at in ends if at > now), default=None)


def own_entry(change: RoleChange, lease: Holding, name: str) -> Begun:
    for entry in change.role.mailbox.taken_by(lease.token):
        if entry.name == name:
            return entry
    words = f"{lease.agent} has not taken {name} in this tenure"
    raise LeaseLost(words, still_held=True)


def require_not_anothers(change: RoleChange, agent: str, name: str) -> None:
    for entry, taken in change.role.mailbox.taken:
        if entry.name == name and not same(taken.agent, agent):
            raise NotGranted(f"{taken.agent} has taken {name}; leave it", holder=taken.agent)


def done(change: RoleChange, lease: Holding, name: str, reply: str | None) -> Handled:
    """The caller stores the result, and then has the message depart."""
    attempts = own_entry(change, lease, name).attempts
    if lease.activity and lease.activity.is_stuck:
        report(change, lease, ActivityState.WORKING)
    return recast(lease, Handled, at=change.now, attempts=attempts, reply=reply)


def give_back(change: RoleChange, lease: Holding, name: str, failure: str | None) -> Begun:
    """Without a `failure`, the attempt does not count against the message."""
    entry, now = own_entry(change, lease, name), change.now
    if failure is None:
        entry = replace(entry, state=Free(not_before=now))
    else:
        backoff = min(FIRST_BACKOFF * BACKOFF_FACTOR ** min(entry.failures, 10), LONGEST_BACKOFF)
        entry = entry.failed(failure, now, change.role.config.max_attempts, now + backoff)
    _set(change, change.role.mailbox.with_entry(entry))
    return entry


def move_aside(change: RoleChange, entry: Begun, state: SetAside) -> Handled:
    """The caller stores the result, and then has the message depart."""
    count_aside(change, entry.counted, state.at, entry.last_failure)
    detail = f"{entry.name}, after {entry.failures} failed attempt(s): {entry.last_failure}"
    change.record(EventKind.SET_ASIDE, detail=detail)
    return Handled(at=state.at, attempts=entry.attempts, failure=entry.last_failure)


def retry_now(change: RoleChange, name: str) -> None:
    """Forget the failures of a message that is still in the inbox, and end its backoff."""
    entry = change.role.mailbox.entry(name)
    if entry and not isinstance(entry.state, Taken):
        entry = replace(entry, state=Free(not_before=change.now), failures=0)
        _set(change, change.role.mailbox.with_entry(entry))


def report(change: RoleChange, lease: Holding, state: ActivityState, reason: str = "") -> None:
    """Store what a holder says that it is doing."""
    activity = Activity.after(lease.activity, state, reason, change.now)
    if activity != lease.activity:
        change.renew(replace(lease, activity=activity))
        change.follow_incidents(change.now)


def save_checkpoint(change: RoleChange, lease: Holding, text: str) -> list[Checkpoint]:
    """The role's next checkpoint, and a copy for each message that the holder has."""
    saved = _next_checkpoint(change, lease.agent, change.now, text)
    taken = change.role.mailbox.taken_by(lease.token)[-CHECKPOINTED_MESSAGES:]
    return [saved, *(replace(saved, message=each.name) for each in taken)]


def automatic_checkpoint(change: RoleChange, lease: Holding, text: str) -> Checkpoint:
    """It has a slot of its own, so that it displaces nothing that was saved on purpose."""
    number = change.role.checkpoint.number if change.role.checkpoint else 0
    return Checkpoint(number=number, agent=lease.agent, at=change.now, text=text, automatic=True)


def import_checkpoint(change: RoleChange, found: Checkpoint, ahead: bool) -> list[Checkpoint]:
    """Take it if it is the latest. One that was dated `ahead` of now never counts as later."""
    role, last = change.role, change.role.checkpoint
    if not role.exists or (last and (ahead or found.at <= last.at)):
        return []
    return [_next_checkpoint(change, found.agent, min(found.at, change.now), found.text)]


def _next_checkpoint(change: RoleChange, agent: str, at: datetime, text: str) -> Checkpoint:
    last = change.role.checkpoint
    saved = Checkpoint(number=last.number + 1 if last else 1, agent=agent, at=at, text=text)
    change.update(checkpoint=recast(saved, LastCheckpoint))
    return saved


def _set(change: RoleChange, mailbox: Mailbox) -> None:
    only_mail = change.reach is Reach.MAIL or not (change.changed or change.events)
    change.update(mailbox=mailbox)
    if status_at(change.role, change.now) is change.status:
        change.follow_incidents(change.now)
        if only_mail and not change.role.incidents:
            change.reach = Reach.MAIL
    else:
        change.record(EventKind.MAIL, detail="mail waits" if mailbox.oldest_at else "no mail waits")
