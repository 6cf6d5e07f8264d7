"""What a run checks, in the words of docs/guarantees.md."""

from enum import StrEnum


class Promise(StrEnum):
    ONE_TOKEN = "an exclusive role never has two valid tokens"
    ONE_ACTOR = "no grant of an exclusive role is made beside an earlier hold's work"
    SEATS = "no grant passes the seats, counting work that is still stopping"
    RUNS_ON = "no seat is granted beside work that was told that it may run on"
    IN_ORDER = "waiters are served in the order in which they came"
    NO_STARVING = "a waiter that keeps asking keeps its place and gets its turn"
    DEAD_WAITER = "a waiter that dies delays the next by 15 seconds at most"
    ONLY_WAITS = "a waiter never makes a role HELD or CONTESTED"
    MUTEX = "if_free never takes a role that has no document"
    LATE_CLAIM = "a claim that was released or put out begins no tenure"
    FAILURES = "failed tenures are counted"
    OUTAGE = "a lapse in the service's own outage is no failure"
    RESUMES = "a hold resumes only if no seat is at stake and nobody ended its tenure"
    RESTORE = "after a restore, no seat is granted beside work that the backup lacks"
    CONTENDER = "a contender left alone is told, and soon ends"
    TOKENS_GROW = "tokens only grow"
    RULES = "requests take effect one at a time, by the rules"
    NOTHING_LOST = "no acknowledged write is lost"
    ONCE = "a retried request takes effect once"
    ONE_MARKER = "one marker and notice a day, and none unless overdue"
    ESCALATED = "an overdue role is escalated by the next sweep"
    ON_TIME = "a role is in the index by the time that a sweep would find something"
    TRUE_ALERT = "a role is paged about only for trouble that it has"
    RECOVERY = "every incident that has ended gets its recovery"
    DELIVERED = "every working sink gets each alert, under one id"
    LAST_WORD = "a sink's last word about a role is right"
    QUIET_PARK = "nobody is paged while a role is parked or outside its hours"
    CHAIN = "each step of a chain is paged in turn and on time"
    ACK = "an acknowledgement stops the pages of its role, and is told"
    ACK_ENDS = "an acknowledgement ends once its role is well"
    PAGED_AGAIN = "trouble that lasts is paged again"
    SETTLED = "flapping is noticed, and its recovery waits until it has settled"
    INBOXES = "a page or its news reaches the right inboxes"
    ROLE_MAIL = "a role's mail is in the inbox of those who act in it, and of nobody else"
    ONE_WORKER = "no two workers have one message at once"
    OLDEST_FIRST = "a take gives the oldest free message"
    FREED = "a message is free once its taker's tenure and work have ended, and no sooner"
    DONE_ONCE = "a message is done once, and replied to once"
    MAIL_KEPT = "no message to a role is lost"
    FORMER_HOLDER = "only the tenure that has a message finishes it, and only a holder saves"
    ATTEMPTS = "attempts are counted, failed ones back off, and too many set a message aside"
    CHECKPOINT = "a successor gets the latest checkpoint"
    MAIL_COUNTS = "what a role says of its mail is what is stored"
    UNSERVED = "a role is called unserved exactly while it is"
    ON_DEMAND = "a role on demand needs a holder only from its oldest waiting message on"
    ASKED = "a question is paged at once, and called off when it is closed"
    FIRST_ANSWER = "the first answer stands"
    ANSWER_KEPT = "an answer is in the role's mail"
    NOT_THE_ASKER = "an asker can neither answer its question nor be paged about it"
    RESTS = "a role does not stay due when a sweep can do nothing"
    UPGRADE = "the leases, incidents and waiting alerts that 0.1.0 stored carry on"


class Broken(BaseException):
    """Not an Exception, or the sweep under test would swallow it."""

    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


def require(holds, promise, *detail):
    if not holds:
        raise Broken(promise, " ".join(map(str, detail)))
