"""What the `operations` benchmark asks of each door. The cases run in order, as one story."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.bench.team import AGENT, IMPORTED_ROLES, TEAM
from watchbill import Client
from watchbill.operations import catalog as op
from watchbill.operations.base import Operation
from watchbill.transfer.folders.reader import TeamFolder, team_folders


def rows_or_one(reply):
    return len(reply) if isinstance(reply, list) else 1


@dataclass(frozen=True, eq=False)
class Case:
    """`call` takes either client and the scene. `command` and `tool` are filled in from the scene.

    Without a `command`, a `tool` or a `ping`, that door does not offer the case.
    """

    operation: Operation
    call: Callable
    command: str | None = None
    tool: str | None = None
    variant: str = ""
    # How many records were asked for or returned, from the client's reply.
    records: Callable = rows_or_one
    # What follows the ping URL of the role `gate`.
    ping: str | None = None

    @property
    def name(self):
        return self.operation.name + (f", {self.variant}" if self.variant else "")


class Scene:
    """What a case needs to know. It is looked up before the clock starts."""

    def __init__(self, team, client, out, keyless=None):
        self.keyless = keyless or client.backend
        self.team, self.client, self.out, self.turn = team, client, out, 0

    @property
    def token(self):
        return self.client.status(TEAM, "reviewer").leases[-1].token

    @property
    def message(self):
        return self.client.inbox(TEAM, AGENT)[-1].name

    @property
    def first(self):
        return self.client.inbox(TEAM, "@reviewer")[0].name

    @property
    def taken(self):
        return self.client.status(TEAM, "reviewer").mail.taken[0].name

    @property
    def question(self):
        return self.client.questions(TEAM, "reviewer")[-1].id

    @property
    def anothers_question(self):
        """Nobody can answer their own. Asking the same again gives the same question."""
        other = Client(backend=self.keyless, agent="colleague")
        for each in (other, self.client):
            each.claim(TEAM, "pair")
        asked = other.ask(TEAM, "pair", "Merge it?", options=["yes", "no"])
        other.release(TEAM, "pair")
        return asked.id

    @property
    def answered(self):
        return self.client.questions(TEAM, "pair", closed=True)[-1].id

    @property
    def job(self):
        return self.client.inbox(TEAM, "@gate")[0].name

    @property
    def gates_question(self):
        return self.client.questions(TEAM, "gate")[-1].id

    @property
    def gates_answer(self):
        other = Client(backend=self.keyless, agent="colleague")
        for each in other.questions(TEAM, "gate"):
            other.answer(TEAM, "gate", "yes", question=each.id)
        return self.client.questions(TEAM, "gate", closed=True)[-1].id

    @property
    def archived(self):
        return self.client.inbox(TEAM, "@reviewer", archived=True)[-1].name

    @property
    def notes(self):
        path = self.team.folder / "notes.md"
        path.write_text("Half way")
        return path

    @property
    def tasks(self):
        return self.team.tasks(self.turn)

    @property
    def parity(self):
        return self.turn % 2

    @property
    def overdue(self):
        return self.team.roles[-1]

    @property
    def acknowledged(self):
        return self.client.alerts_ack(TEAM, self.overdue).role

    @property
    def pieces(self):
        [folder] = team_folders(self.team.folder / "import")
        return list(TeamFolder(folder).roles(datetime.now(UTC)))


# fmt: off
# Each turn of these leaves the team much as it was.
REPEATED = (
    Case(op.DEFINE, lambda c, s: c.define(TEAM, "gate", policy="exclusive", maintainer="maya"),
         "roles define acme gate --policy exclusive --maintainer maya"),
    Case(op.CLAIM, lambda c, s: c.claim(TEAM, "gate", summary="Shipping"),
         "roles claim acme gate --summary Shipping", "claim role=gate summary=Shipping"),
    Case(op.CLAIM, lambda c, s: c.claim(TEAM, "gate"),
         "roles claim acme gate", "claim role=gate", "a refresh"),
    # The MCP server works only on the mail of a role that it has claimed itself.
    Case(op.SEND, lambda c, s: c.inbox_send(TEAM, "@gate", "job", "Ship"), variant="to gate"),
    Case(op.TAKE, lambda c, s: c.inbox_take(TEAM, "gate"),
         None, "take role=gate", "at gate"),
    Case(op.SAVE_CHECKPOINT, lambda c, s: c.checkpoint_save(TEAM, "gate", "Built"),
         None, "save_checkpoint role=gate text=Built", "at gate"),
    Case(op.RETURN, lambda c, s: c.inbox_return(TEAM, "gate", s.job),
         None, "return role=gate name={0.job} failed=false", "at gate"),
    Case(op.TAKE, lambda c, s: c.inbox_take(TEAM, "gate"),
         None, "take role=gate", "at gate again"),
    Case(op.ASK, lambda c, s: c.ask(TEAM, "gate", "Ship?"),
         None, "ask role=gate text=Ship? seconds=0", "at gate"),
    Case(op.WITHDRAW, lambda c, s: c.questions_withdraw(TEAM, "gate", s.gates_question),
         None, "withdraw role=gate question={0.gates_question}", "at gate"),
    Case(op.ASK, lambda c, s: c.ask(TEAM, "gate", "Now?"),
         None, "ask role=gate text=Now? seconds=0", "at gate again"),
    Case(op.COLLECT, lambda c, s: c.questions_wait(TEAM, "gate", s.gates_answer),
         None, "wait until=answer role=gate name={0.gates_answer}", "at gate"),
    Case(op.DONE, lambda c, s: c.inbox_done(TEAM, "gate", s.job),
         None, "done role=gate name={0.job}", "at gate"),
    Case(op.RELEASE, lambda c, s: c.release(TEAM, "gate"),
         "roles release acme gate", "release role=gate"),
    Case(op.CLAIM, lambda c, s: c.claim(TEAM, "scratch"),
         variant="no document"),
    Case(op.FINISH, lambda c, s: c.finish(TEAM, "scratch"),
         "hold acme gate -- true"),
    Case(op.CLAIM, lambda c, s: c.claim(TEAM, "gate", supervised=True),
         variant="a run's start", ping="/start"),
    Case(op.FINISH, lambda c, s: c.finish(TEAM, "gate", exit_code=0),
         variant="a run's end", ping="/0"),
    Case(op.CLAIM, lambda c, s: c.claim(TEAM, "gate", ttl="10m"),
         "roles claim acme gate --ttl 10m", "claim role=gate", "after a release"),
    Case(op.HANDOFF, lambda c, s: c.handoff(TEAM, "gate", "bob", "Yours"),
         "roles handoff acme gate --to bob -m Yours", "handoff role=gate to=bob note=Yours"),
    Case(op.EVICT, lambda c, s: c.evict(TEAM, "gate", "bob"),
         "roles evict acme gate --agent bob"),
    Case(op.PARK, lambda c, s: c.park(TEAM, "gate", for_="2d"),
         "roles park acme gate --for 2d"),
    Case(op.UNPARK, lambda c, s: c.unpark(TEAM, "gate"),
         "roles unpark acme gate"),
    Case(op.REPAIR, lambda c, s: c.repair(TEAM, "gate"),
         "roles repair acme gate"),
    Case(op.DELETE, lambda c, s: c.delete(TEAM, "gate"),
         "roles delete acme gate"),

    Case(op.VERIFY, lambda c, s: c.verify(TEAM, "reviewer", s.token),
         "roles verify acme reviewer --token {0.token}"),
    Case(op.STATUS, lambda c, s: c.status(TEAM, "reviewer"),
         "roles status acme reviewer", "status role=reviewer"),
    Case(op.STATUS, lambda c, s: c.status(TEAM, "search-reveiwer"),
         "roles status acme search-reveiwer", "status role=search-reveiwer", "mistyped"),
    Case(op.ROLES, lambda c, s: c.roles(TEAM),
         "roles list acme", "status"),
    Case(op.WAIT, lambda c, s: c.wait(TEAM, "reviewer", until="held"),
         "roles wait acme reviewer --until held", "wait role=reviewer until=held"),
    Case(op.HISTORY, lambda c, s: c.history(TEAM, "reviewer", limit=5),
         "roles history acme reviewer --limit 5"),
    Case(op.AUDIT, lambda c, s: c.audit(TEAM),
         "audit acme"),
    Case(op.TEAMS, lambda c, s: c.teams(),
         "teams list", records=lambda teams: teams[0].roles + teams[0].agents),

    Case(op.FORGET, lambda c, s: c.presence_forget(TEAM, AGENT),
         "presence forget acme --agent ann"),
    Case(op.BEAT, lambda c, s: c.beat(TEAM, summary="Reviewing"),
         "presence beat acme -s Reviewing", "beat summary=Reviewing"),
    Case(op.ROSTER, lambda c, s: c.presence(TEAM),
         "presence show acme", "roster"),
    Case(op.AGENTS, lambda c, s: c.agents(TEAM),
         "agents acme"),
    Case(op.SYNC, lambda c, s: c.tasks_sync(TEAM, s.tasks),
         "tasks sync acme {0.team.folder}/tasks-{0.parity}",
         records=lambda reply: reply.updated + reply.unchanged),

    Case(op.SEND, lambda c, s: c.inbox_send(TEAM, "@reviewer", "review", "Ready"),
         "inbox send acme --to @reviewer --topic review Ready",
         "send to=@reviewer topic=review body=Ready"),
    Case(op.INBOX, lambda c, s: c.inbox(TEAM),
         "inbox list acme ann", "inbox"),
    Case(op.WAIT, lambda c, s: c.inbox_wait(TEAM),
         "inbox wait acme ann", "wait until=mail", "for mail", lambda reply: len(reply.messages)),
    Case(op.READ, lambda c, s: c.inbox_read(TEAM, s.message),
         "inbox read acme ann {0.message}", "inbox name={0.message}"),
    Case(op.ARCHIVE, lambda c, s: c.inbox_archive(TEAM, s.message),
         "inbox archive acme ann {0.message}", "archive name={0.message}"),

    Case(op.SEND, lambda c, s: c.inbox_send(TEAM, "@reviewer", "job", "Do it"),
         "inbox send acme --to @reviewer Do-it", variant="to be taken"),
    Case(op.TAKE, lambda c, s: c.inbox_take(TEAM, "reviewer"),
         "inbox take acme reviewer"),
    Case(op.SAVE_CHECKPOINT, lambda c, s: c.checkpoint_save(TEAM, "reviewer", "Half way"),
         "checkpoint save acme reviewer {0.notes}"),
    Case(op.CHECKPOINTS, lambda c, s: c.checkpoints(TEAM, "reviewer", limit=1),
         "checkpoint show acme reviewer", "checkpoints role=reviewer"),
    Case(op.CHECKPOINTS, lambda c, s: c.checkpoints(TEAM, "reviewer"),
         "checkpoint list acme reviewer", "checkpoints role=reviewer limit=20", "all"),
    Case(op.RETURN, lambda c, s: c.inbox_return(TEAM, "reviewer", s.taken, failed=True),
         "inbox return acme reviewer {0.taken} --failed"),
    Case(op.RETRY, lambda c, s: c.inbox_retry(TEAM, "reviewer", s.first),
         "inbox retry acme reviewer {0.first}", "retry role=reviewer name={0.first}"),
    Case(op.TAKE, lambda c, s: c.inbox_take(TEAM, "reviewer"),
         "inbox take acme reviewer", variant="with a checkpoint"),
    Case(op.DONE, lambda c, s: c.inbox_done(TEAM, "reviewer", s.taken, "Done"),
         "inbox done acme reviewer {0.taken} --reply Done"),
    Case(op.COLLECT_REPLY, lambda c, s: c.inbox_collect(TEAM, "reviewer", s.archived),
         None, "wait until=reply role=reviewer name={0.archived}"),

    Case(op.ASK, lambda c, s: c.ask(TEAM, "reviewer", "Merge it?"),
         "ask acme reviewer Merge?"),
    Case(op.ROLES, lambda c, s: c.questions(TEAM),
         "questions list acme", variant="for questions"),
    Case(op.WITHDRAW, lambda c, s: c.questions_withdraw(TEAM, "reviewer", s.question),
         "questions withdraw acme reviewer --question {0.question}"),
    Case(op.ANSWER, lambda c, s: c.answer(TEAM, "pair", "yes", question=s.anothers_question),
         "answer acme pair yes --question {0.anothers_question}"),
    Case(op.COLLECT, lambda c, s: c.questions_wait(TEAM, "pair", s.answered),
         "questions wait acme pair {0.answered}"),

    Case(op.ALERTS, lambda c, s: c.alerts(TEAM),
         "alerts list acme", "alerts"),
    Case(op.ACK, lambda c, s: c.alerts_ack(TEAM, s.overdue, note="Looking"),
         "alerts ack acme {0.overdue} -m Looking", "acknowledge role={0.overdue} note=Looking"),
    Case(op.ACK_MANY, lambda c, s: c.alerts_ack_many(TEAM, {s.overdue: None}),
         "alerts ack acme {0.overdue} {0.overdue}"),
    Case(op.UNACK, lambda c, s: c.alerts_unack(TEAM, s.acknowledged),
         "alerts unack acme {0.acknowledged}"),
    Case(op.ALERTS, lambda c, s: c.alerts(TEAM, since="7d"),
         "alerts list acme --since 7d", variant="past"),
    Case(op.SWEEP, lambda c, s: c.sweep(TEAM),
         "escalate acme", records=lambda reply: len(reply.paged)),
    Case(op.WATCH, lambda c, s: c.watch(TEAM),
         "doctor acme"),
    Case(op.WATCH_SECRETS, lambda c, s: c.watch_secrets(TEAM)),
    Case(op.BACKLOGS, lambda c, s: c.backlogs(TEAM),
         "check acme"),
    Case(op.TIMELINES, lambda c, s: c.timelines(TEAM)),
    Case(op.REPORT, lambda c, s: c.report(TEAM),
         "report acme"),

    Case(op.UPLOAD, lambda c, s: c.file_upload(TEAM, "roles/scribe.md", s.team.document),
         "file upload {0.team.folder}/scribe.md team/acme/roles/"),
    Case(op.DOWNLOAD, lambda c, s: c.file(TEAM, "roles/scribe.md"),
         "file download team/acme/roles/scribe.md -"),
    Case(op.DOWNLOAD, lambda c, s: c.file(TEAM, s.team.presence_file),
         "file download team/acme/{0.team.presence_file} -", variant="a presence"),
    Case(op.REMOVE, lambda c, s: c.file_delete(TEAM, "roles/scribe.md"),
         "file delete team/acme/roles/scribe.md"),
    Case(op.LIST, lambda c, s: c.files(TEAM, "roles"),
         "file list team/acme/roles/"),

    Case(op.VIEWER, lambda c, s: c.board_viewer()),
    Case(op.ROWS, lambda c, s: c.board_roles(TEAM)),
    Case(op.ALERTING, lambda c, s: c.board_alerting(TEAM)),
    Case(op.SECRETS, lambda c, s: c.board_secrets(TEAM)),
    Case(op.DETAIL, lambda c, s: c.board_role(TEAM, "reviewer")),
)
# These are long, or change the whole team, so each door takes them once, at the end.
ONCE = (
    Case(op.LIST, lambda c, s: c.files(TEAM, "member"),
         "file list team/acme/member/", variant="members"),
    Case(op.EXPORT, lambda c, s: c.export(TEAM),
         "export acme {0.out}"),
    Case(op.IMPORT, lambda c, s: c.import_(TEAM, s.pieces),
         "import {0.team.folder}/import", records=lambda reply: IMPORTED_ROLES),
    Case(op.SEND, lambda c, s: c.inbox_send(TEAM, "*", "news", "Frozen"),
         "inbox send acme --to * --topic news Frozen", "send to=* topic=news body=Frozen",
         "to all", lambda reply: reply.reached),
    Case(op.TEAM_PARK, lambda c, s: c.teams_park(TEAM, for_="2d"),
         "teams park acme --for 2d", records=lambda reply: reply.roles),
    Case(op.TEAM_UNPARK, lambda c, s: c.teams_unpark(TEAM),
         "teams unpark acme", records=lambda reply: reply.roles),
    Case(op.PRUNE, lambda c, s: c.prune(TEAM, "3d"),
         "prune acme --older-than 3d", records=lambda reply: reply.events),
    Case(op.TEAM_DELETE, lambda c, s: c.teams_delete(TEAM),
         "teams delete acme --yes", records=lambda reply: reply.roles + reply.records),
)
# fmt: on
CASES = (*REPEATED, *ONCE)
