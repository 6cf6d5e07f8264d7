"""Bugs in mail, checkpoints and questions. Each has what to patch and the promise it breaks."""

from msgspec.structs import replace

from tests.simulation.promises import Promise
from watchbill.fold.alerts import conditions
from watchbill.fold.roles import asking, mail, mailbox, wanted
from watchbill.fold.roles.change import RoleChange
from watchbill.fold.roles.ending import Cause
from watchbill.fold.roles.mailbox import DISORDERLY, Mailbox
from watchbill.fold.roles.role import Role
from watchbill.fold.times import NEVER
from watchbill.repository import role_queue
from watchbill.repository.layout import Partition, row_of
from watchbill.repository.roles import OpenRole
from watchbill.service import checkpoints, leases, questions
from watchbill.service import mail as handlers
from watchbill.store.protocol import Key, Put

commit, checked, holder, kept_by = OpenRole.commit, role_queue.checked, mail.holder, Mailbox.kept_by
needed_from, load_checkpoint = wanted.needed_from, leases.load_checkpoint
put_checkpoints, one_less = checkpoints.put_checkpoints, mail._one_less
answer, may_take = asking.answer, mail.may_take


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


def answered_in_secret(change, *more, **options):
    answered = answer(change, *more, **options)
    change.messages.clear()
    return answered


def answered_as_another(change, question, *more):
    return answer(change, replace(question, agent="nobody"), *more)


def taken_for_open(change, question, *more):
    return answer(change, replace(question, closed=None), *more)


def no_page_now(handler):
    return lambda ctx, role: None


def taken_from_a_hold(change, name):
    holds = {each.token for each in change.role.holders if each.supervised}
    taken = (entry.name for entry, by in change.role.mailbox.taken if by.token in holds)
    return name in taken or may_take(change, name)


BUGS = {
    "taken message given again": (mail, "may_take", taken_from_a_hold, Promise.ONE_WORKER),
    "message freed while work stops": (Mailbox, "kept_by", freed_while_work_stops, Promise.FREED),
    "late take takes again": (handlers, "spent_key", lambda *_: Key("none", ""), Promise.ONCE),
    "message never freed": (RoleChange, "_free_mail", lambda *each: None, Promise.FREED),
    "newest message first": (role_queue, "checked", newest_first, Promise.OLDEST_FIRST),
    "tenure known by its id": (mail, "holder", known_by_its_id, Promise.FORMER_HOLDER),
    "anyone saves a checkpoint": (checkpoints, "holder_of", any_holder, Promise.FORMER_HOLDER),
    "reply apart from done": (OpenRole, "commit", reply_before_the_rest, Promise.DONE_ONCE),
    "set-aside message dropped": (OpenRole, "commit", nothing_kept_aside, Promise.MAIL_KEPT),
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

# A shift by itself finds these sooner than storms do.
SHIFT_BUGS = {
    "backoff only doubles": (mail, "BACKOFF_FACTOR", 2, Promise.ATTEMPTS),
    "unserved a second late": unserved_with("_mail_due", late_by_a_second),
    "orderly end is a failed attempt": blaming(Cause.RELEASED, Cause.HANDED_OFF),
    "stuck holders overlooked": unserved_with("_stuck_due", lambda row, role: NEVER),
    "second answer taken": (asking, "answer", taken_for_open, Promise.FIRST_ANSWER),
    "answer left out of the mail": (asking, "answer", answered_in_secret, Promise.ANSWER_KEPT),
    "asker answers": (asking, "answer", answered_as_another, Promise.NOT_THE_ASKER),
    "question waits for a sweep": (questions, "load", no_page_now, Promise.ASKED),
}
BUGS |= SHIFT_BUGS | {
    "asker paged": (conditions.Asked, "keeps_out", lambda *each: False, Promise.NOT_THE_ASKER),
    "question silenced by a park": (conditions.Asked, "suppressible", True, Promise.ASKED),
    "restore frees a message": (
        Role,
        "is_contended",
        property(lambda role: bool(role.config.seats)),
        Promise.RESTORE,
    ),
}
