"""Bugs in mail, checkpoints and questions. Each has what to patch and the promise it breaks."""

from msgspec.structs import replace

from tests.simulation.promises import Promise
from watchbill.fold.alerts import conditions
from watchbill.fold.roles import mail, mailbox, wanted
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.ending import Cause
from watchbill.fold.roles.mailbox import DISORDERLY, Mailbox
from watchbill.fold.times import NEVER
from watchbill.repository import role_queue
from watchbill.repository.layout import Partition, row_of
from watchbill.repository.roles import OpenRole
from watchbill.service import checkpoints, leases
from watchbill.store.protocol import Put

commit, checked, holder, kept_by = OpenRole.commit, role_queue.checked, mail.holder, Mailbox.kept_by
needed_from, load_checkpoint = wanted.needed_from, leases.load_checkpoint
put_checkpoints, one_less = checkpoints.put_checkpoints, mail._one_less


def freed_while_work_stops(box, working, ending, *more):
    return kept_by(box, set(working) - {ending and ending.token}, ending, *more)


def newest_first(ctx, opened):
    return reversed(list(checked(ctx, opened)))


def known_by_its_id(change, agent, session, token):
    own = next((each.token for each in change.role.holders if each.agent == agent), token)
    return holder(change, agent, session, own)


def any_holder(opened, request):
    first = next(iter(opened.change.role.holders), None)
    return first or holder(opened.change, request.agent, request.session, request.token)


def _puts(opened, partition):
    puts = (each for each in opened.writes if isinstance(each, Put))
    return [each for each in puts if row_of(each.key.partition) is partition]


def reply_before_the_rest(opened, ctx, swept=False):
    replies = [each for each in _puts(opened, Partition.INBOX) if b"reply_to" in each.body]
    ctx.store.commit(replies)
    opened.writes = [each for each in opened.writes if each not in replies]
    commit(opened, ctx, swept=swept)


def nothing_kept_aside(opened, ctx, swept=False):
    lost = _puts(opened, Partition.SET_ASIDE)
    opened.writes = [each for each in opened.writes if each not in lost]
    commit(opened, ctx, swept=swept)


def checkpoint_before_the_last(ctx, role, number):
    return load_checkpoint(ctx, role, max(number - 1, 1))


def needed_since_its_last_holder(role):
    return role.unattended_since if needed_from(role) < NEVER else NEVER


def always_needed(role):
    return role.unattended_since


def blaming(*causes):
    """Each of these counts as a failed attempt if it did not, and the other way round."""
    return mailbox, "DISORDERLY", tuple({*DISORDERLY} ^ {*causes}), Promise.ATTEMPTS


def unserved_with(method, stand_in, promise=Promise.UNSERVED):
    return conditions.Unserved, method, stand_in, promise


def late_by_a_second(row, role):
    oldest = role.mailbox.oldest_at
    return row._due(role, oldest + mail.FIRST_BACKOFF) if oldest else NEVER


def with_no_checkpoint_of_a_message(role, saved):
    return put_checkpoints(role, saved[:1])


def still_waiting(box, name, counted, later):
    return replace(one_less(box, name, counted, later), unbegun=box.unbegun)


BUGS = {
    "taken message given again": (mail, "may_take", lambda *each: True, Promise.ONE_WORKER),
    "message freed while work stops": (Mailbox, "kept_by", freed_while_work_stops, Promise.FREED),
    "message never freed": (RoleChange, "_free_mail", lambda *each: None, Promise.FREED),
    "newest message first": (role_queue, "checked", newest_first, Promise.OLDEST_FIRST),
    "tenure known by its id": (mail, "holder", known_by_its_id, Promise.FORMER_HOLDER),
    "anyone saves a checkpoint": (checkpoints, "holder_of", any_holder, Promise.FORMER_HOLDER),
    "reply apart from done": (OpenRole, "commit", reply_before_the_rest, Promise.DONE_ONCE),
    "set-aside message dropped": (OpenRole, "commit", nothing_kept_aside, Promise.MAIL_KEPT),
    "backoff only doubles": (mail, "BACKOFF_FACTOR", 2, Promise.ATTEMPTS),
    "orderly end is a failed attempt": blaming(Cause.RELEASED, Cause.HANDED_OFF),
    "lapse is no failed attempt": blaming(Cause.LAPSED, Cause.VANISHED),
    "claim gets an old checkpoint": (
        leases,
        "load_checkpoint",
        checkpoint_before_the_last,
        Promise.CHECKPOINT,
    ),
    "checkpoint stays with the role": (
        checkpoints,
        "put_checkpoints",
        with_no_checkpoint_of_a_message,
        Promise.CHECKPOINT,
    ),
    "taken message still waits": (mail, "_one_less", still_waiting, Promise.MAIL_COUNTS),
    "unserved a second late": unserved_with("_mail_due", late_by_a_second),
    "stuck holders overlooked": unserved_with("_stuck_due", lambda row, role: NEVER),
    "unserved though never": unserved_with("applies_to", conditions.Condition.applies_to),
    "no check for late mail": unserved_with("could_begin_at", lambda *each: NEVER, Promise.ON_TIME),
    "on demand and always needed": (wanted, "needed_from", always_needed, Promise.ON_DEMAND),
    "SLA runs before the mail": (
        wanted,
        "needed_from",
        needed_since_its_last_holder,
        Promise.ON_DEMAND,
    ),
}
