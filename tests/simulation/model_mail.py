"""What a role must answer about its mail and checkpoints. It imports nothing from the product."""

from datetime import timedelta

from tests.simulation.model_desk import STUCK, Letter
from tests.simulation.model_state import Refused

LONGEST_BACKOFF = timedelta(minutes=10)
# A checkpoint goes with this many of its holder's messages, the latest taken.
CHECKPOINTED = 10


def mail_view(role):
    desk = role.desk
    taken = [each for each in desk.letters if each.state == "taken"]
    said = ((each.agent, *desk.activity(each.token)) for each in role.acting)
    return {
        "mail_taken": sorted((each.name, each.agent) for each in taken),
        "mail_attempts": sorted((each.name, each.attempts) for each in taken),
        "mail_aside": len(desk.work("aside")),
        "mail_waiting": len(desk.work("free")),
        "mail_oldest_at": desk.oldest_at,
        "last_checkpoint": desk.checkpoint and desk.checkpoint[:2],
        "activities": sorted(each for each in said if each[1]),
        "unserved": role.unserved and not role.parked,
    }


def briefing(role):
    """What the claim that begins a tenure is told."""
    return {"checkpoint": role.desk.checkpoint and role.desk.checkpoint[2]}


def send(role, asked, _):
    """`name` is the service's choice."""
    letter = Letter(asked.get("name", ""), asked["body"], role.now, counted=True)
    return _with(role, letter), {"name": letter.name}


def take(role, asked, _):
    """`unseen` names the notices that came while the request was on its way."""
    lease, before = holder(role, asked), role
    if "done" in asked:
        role = done(role, asked | asked["done"], _)[0]
    desk, key = role.desk, ("take", asked["request_id"])
    for own in desk.taken_by(lease.token):
        if asked.get("one_at_a_time") or own.request_id == asked["request_id"]:
            return role, _given(own)
    free = [
        e for e in desk.letters if e.is_free(role.now) and e.name not in asked.get("unseen", ())
    ]
    if not free:
        if role is before:
            raise Refused("no_mail")
        return role, {"error": "no_mail"}
    if key in role.spent:
        raise Refused("changed")
    letter = free[0]._replace(
        state="taken",
        attempts=free[0].attempts + 1,
        agent=lease.agent,
        token=lease.token,
        request_id=asked["request_id"],
        turn=desk.takes,
    )
    role = role._replace(desk=desk._replace(takes=desk.takes + 1), spent=role.spent | {key})
    return _with(role, letter), _given(letter)


def done(role, asked, _):
    lease, letter = holder(role, asked), role.desk.letter(asked["name"])
    if letter is None:
        raise Refused("not_found")
    if letter.state != "done" or letter.token != lease.token:
        replied = "reply" in asked and letter.wants_reply
        letter = _own(role, lease, letter.name)._replace(state="done", replied=replied)
        role = _with(role, letter)
        if role.desk.activity(lease.token)[0] in STUCK:
            role = role._replace(desk=role.desk.told(lease.token, "working", role.now))
    return role, {"done": True, "replied": letter.replied}


def give_back(role, asked, _):
    letter, failed = _own(role, holder(role, asked), asked["name"]), asked.get("failed", False)
    backoff = min(timedelta(seconds=4 ** min(letter.failures, 10)), LONGEST_BACKOFF)
    letter = letter.let_go(failed, role.max_attempts, role.now + backoff if failed else None)
    state = "set_aside" if letter.state == "aside" else "retrying" if failed else "waiting"
    retry_at = letter.not_before if state == "retrying" else None
    return _with(role, letter), {"state": state, "failures": letter.failures, "retry_at": retry_at}


def retry(role, asked, _):
    letter = _open(role, asked["name"])
    if letter.state == "taken":
        return role, {"state": "taken"}
    letter = letter._replace(state="free", failures=0, not_before=None)
    return _with(role, letter), {"state": "waiting"}


def archive(role, asked, _):
    """By an operator, who may take a message away from whoever has it."""
    letter = _open(role, asked["name"])
    return _with(role, letter._replace(state="archived")), {"archived": True}


def save(role, asked, _):
    lease, desk, text = holder(role, asked), role.desk, asked["text"]
    number = desk.checkpoint[0] + 1 if desk.checkpoint else 1
    own = desk.taken_by(lease.token)[-CHECKPOINTED:]
    desk = desk.putting(*(e._replace(checkpoint=text, checkpoint_doubtful=False) for e in own))
    desk = desk._replace(checkpoint=(number, lease.agent, text))
    return role._replace(desk=desk), {"number": number, "messages": tuple(e.name for e in own)}


MAIL_RULES = {
    "inbox/send": send,
    "inbox/take": take,
    "inbox/done": done,
    "inbox/return": give_back,
    "inbox/retry": retry,
    "inbox/archive": archive,
    "checkpoint/save": save,
}


def _with(role, letter):
    return role._replace(desk=role.desk.putting(letter))


def _given(letter):
    known = {} if letter.checkpoint_doubtful else {"checkpoint": letter.checkpoint}
    return {"name": letter.name, "body": letter.body, "attempt": letter.attempts, **known}


def holder(role, asked):
    """An id proves nothing, since a successor may have the same one."""
    for lease in role.acting:
        proof = (
            lease.token == asked["token"] if "token" in asked else lease.open_to(asked["session"])
        )
        if proof and lease.agent == asked["agent"]:
            return lease
    raise Refused("lease_lost")


def _own(role, lease, name):
    for letter in role.desk.taken_by(lease.token):
        if letter.name == name:
            return letter
    raise Refused("lease_lost")


def _open(role, name):
    if (letter := role.desk.letter(name)) in role.desk.letters:
        return letter
    raise Refused("not_found")
