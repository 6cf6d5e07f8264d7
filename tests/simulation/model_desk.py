"""The model's picture of a role's work: its mail, checkpoint, activities and questions."""

from datetime import datetime
from typing import NamedTuple

# A tenure that ends so has failed at each message that it had.
BLAMED = ("failed", "exited", "raised", "stalled", "vanished", "lapsed", "evicted", "taken_over")
STUCK = ("blocked", "limited")


class Letter(NamedTuple):
    name: str
    body: str
    at: datetime
    # Notices, and mail from before the upgrade, can be taken but raise no alert.
    counted: bool = False
    wants_reply: bool = True
    # One of free, taken, aside, done and archived.
    state: str = "free"
    not_before: datetime | None = None
    attempts: int = 0
    failures: int = 0
    # Who has it or did it, by which request, and which of the role's takes that was.
    agent: str | None = None
    token: int | None = None
    request_id: str | None = None
    turn: int = 0
    # Its taker's tenure has failed, though the work may not have stopped yet.
    blamed: bool = False
    replied: bool = False
    checkpoint: str | None = None
    # Its role was deleted since. The checkpoints go one by one after that, so it may be left.
    checkpoint_doubtful: bool = False

    def is_free(self, now):
        return self.state == "free" and (self.not_before or now) <= now

    def let_go(self, failed, limit, not_before=None):
        failures = self.failures + failed
        state = "aside" if failed and failures >= limit else "free"
        nobody = {"agent": None, "token": None, "request_id": None, "blamed": False}
        return self._replace(state=state, failures=failures, not_before=not_before, **nobody)


class Question(NamedTuple):
    id: str
    agent: str
    text: str
    options: tuple
    token: int | None = None
    awaited_until: datetime | None = None
    closed_by: str | None = None
    closed_at: datetime | None = None
    # None if it was withdrawn. `letter` names the answer in the role's mail.
    answer: str | None = None
    letter: str | None = None


class Desk(NamedTuple):
    # By name. Those that are done or archived are kept apart, since most rules pass them over.
    letters: tuple = ()
    closed: tuple = ()
    takes: int = 0
    # The latest: its number, agent and text.
    checkpoint: tuple | None = None
    # Of holders: the token, what it said and since when.
    activities: frozenset = frozenset()
    # In the order of their last change.
    questions: tuple = ()

    @property
    def open_questions(self):
        return [each for each in self.questions if not each.closed_by]

    def letter(self, name):
        return next((each for each in (*self.letters, *self.closed) if each.name == name), None)

    def work(self, *states):
        return [each for each in self.letters if each.counted and each.state in states]

    def taken_by(self, token):
        own = (each for each in self.letters if each.state == "taken" and each.token == token)
        return sorted(own, key=lambda each: each.turn)

    @property
    def oldest_at(self):
        return min((each.at for each in self.work("free", "taken")), default=None)

    def putting(self, *changed):
        letters = {each.name: each for each in (*self.letters, *changed)}
        closed = [each for each in changed if each.state in ("done", "archived")]
        left = sorted(each for each in letters.values() if each not in closed)
        return self._replace(letters=tuple(left), closed=(*self.closed, *closed))

    def tenure_ended(self, token, cause):
        own = self.taken_by(token) if cause in BLAMED else ()
        return self.putting(*(each._replace(blamed=True) for each in own)) if own else self

    def left_to(self, holding, stopping, limit):
        """Only these tokens' work may be running."""
        said = frozenset(each for each in self.activities if each[0] in holding)
        freed = [
            each.let_go(each.blamed, limit)
            for each in self.letters
            if each.state == "taken" and each.token not in (*holding, *stopping)
        ]
        desk = self if said == self.activities else self._replace(activities=said)
        return desk.putting(*freed) if freed else desk

    def activity(self, token):
        return next((each[1:] for each in self.activities if each[0] == token), (None, None))

    def told(self, token, state, now):
        """From blocked to limited, or back, a holder has been stuck all along."""
        was, since = self.activity(token)
        goes_on = was == state or (was in STUCK and state in STUCK)
        others = {each for each in self.activities if each[0] != token}
        said = token, state, since if goes_on else now
        return self._replace(activities=frozenset({*others, said}))

    def stuck_since(self, tokens):
        """When the last of these holders became blocked or limited, if all are."""
        said = [self.activity(token) for token in tokens]
        stuck = said and all(state in STUCK for state, _ in said)
        return max(since for _, since in said) if stuck else None

    def outliving_its_role(self):
        saved = (each for each in self.letters if each.checkpoint)
        desk = self.putting(*(each._replace(checkpoint_doubtful=True) for each in saved))
        return desk._replace(checkpoint=None, questions=())
