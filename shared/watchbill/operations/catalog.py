"""Every operation: its method, path, Lambda function, scope, handler, request and reply.

An entry here gives an operation its route, its key check and its place in the OpenAPI description.
Its types are behind a lambda, so that a process imports only those of the operations that it uses.
"""

from typing import Any

from watchbill import operations as ops
from watchbill.fold.access import Scope
from watchbill.operations.base import Function, Operation, Page, ReplyT, RequestT

BY_PATH: dict[str, Operation[Any, Any]] = {}


def _listed(operation: Operation[RequestT, ReplyT]) -> Operation[RequestT, ReplyT]:
    BY_PATH[operation.path] = operation
    return operation


# fmt: off
CLAIM = _listed(Operation(
    "POST", "/v1/claim", Function.CLAIM, Scope.AGENT, "service.leases:claim",
    lambda: (ops.leases.ClaimRequest, ops.leases.ClaimReply),
    "Take a role, or refresh your lease on it", actor="agent",
))
RELEASE = _listed(Operation(
    "POST", "/v1/release", Function.RELEASE, Scope.AGENT, "service.leases:release",
    lambda: (ops.leases.ReleaseRequest, ops.leases.ReleaseReply),
    "Give up your lease on a role", actor="agent",
))
# A hold's refreshes keep the claim function warm, so its successor waits for no cold start.
FINISH = _listed(Operation(
    "POST", "/v1/finish", Function.CLAIM, Scope.AGENT, "service.leases:finish",
    lambda: (ops.leases.FinishRequest, ops.leases.FinishReply),
    "Say that a session's work has stopped, and give up its lease or its place in the queue",
    actor="agent",
))
HANDOFF = _listed(Operation(
    "POST", "/v1/handoff", Function.CLAIM, Scope.AGENT, "service.leases:handoff",
    lambda: (ops.leases.HandoffRequest, ops.leases.HandoffReply),
    "Pass a role that you hold to a successor, with a note", actor="agent",
))
VERIFY = _listed(Operation(
    "GET", "/v1/verify", Function.STATUS, Scope.READ, "service.leases:verify",
    lambda: (ops.leases.VerifyRequest, ops.leases.VerifyReply),
    "Check that a fencing token is still valid",
))

STATUS = _listed(Operation(
    "GET", "/v1/status", Function.STATUS, Scope.READ, "service.status:status",
    lambda: (ops.status.StatusRequest, ops.status.RoleStatus),
    "Read who holds a role, now or as it would be at a later time",
))
ROLES = _listed(Operation(
    "GET", "/v1/roles", Function.STATUS, Scope.READ, "service.status:roles",
    lambda: (ops.base.TeamAtRequest, Page[ops.status.RoleStatus]),
    "List the status of every role in a team",
))
WAIT = _listed(Operation(
    "GET", "/v1/wait", Function.STATUS, Scope.READ, "service.waiting:wait",
    lambda: (ops.waiting.WaitRequest, ops.waiting.WaitReply),
    "Wait until a role is held or vacant, a tenure is lost, or mail, a reply or an answer has come",
))
HISTORY = _listed(Operation(
    "GET", "/v1/history", Function.STATUS, Scope.READ, "service.status:history",
    lambda: (ops.status.HistoryRequest, Page[ops.status.Event]),
    "List a role's events, oldest first",
))
AUDIT = _listed(Operation(
    "GET", "/v1/audit", Function.STATUS, Scope.ADMIN, "service.audit:audit",
    lambda: (ops.reports.AuditRequest, Page[ops.reports.AuditEntry]),
    "List who changed a team's roles, keys and sinks, oldest first",
))

DEFINE = _listed(Operation(
    "POST", "/v1/define", Function.ADMIN, Scope.AGENT, "service.roles:define",
    lambda: (ops.roles.DefineRequest, ops.status.RoleStatus),
    "Create a role's document or, with an admin key, edit it",
))
PARK = _listed(Operation(
    "POST", "/v1/park", Function.ADMIN, Scope.ADMIN, "service.roles:park",
    lambda: (ops.roles.ParkRequest, ops.status.RoleStatus),
    "Leave a role unattended, without alerts, until a time",
))
UNPARK = _listed(Operation(
    "POST", "/v1/unpark", Function.ADMIN, Scope.ADMIN, "service.roles:unpark",
    lambda: (ops.roles.SeenRequest, ops.status.RoleStatus),
    "End a park early",
))
TEAM_PARK = _listed(Operation(
    "POST", "/v1/teams/park", Function.ADMIN, Scope.ADMIN, "service.teams:park",
    lambda: (ops.roles.TeamParkRequest, ops.roles.TeamParkReply),
    "Leave all of a team's roles unattended, without alerts, for a while",
))
TEAM_UNPARK = _listed(Operation(
    "POST", "/v1/teams/unpark", Function.ADMIN, Scope.ADMIN, "service.teams:unpark",
    lambda: (ops.roles.TeamUnparkRequest, ops.roles.TeamParkReply),
    "End a team's park early. A role's own park goes on",
))
EVICT = _listed(Operation(
    "POST", "/v1/evict", Function.ADMIN, Scope.ADMIN, "service.roles:evict",
    lambda: (ops.roles.EvictRequest, ops.status.RoleStatus),
    "End an agent's lease",
))
REPAIR = _listed(Operation(
    "POST", "/v1/repair", Function.ADMIN, Scope.ADMIN, "service.roles:repair",
    lambda: (ops.roles.RoleRequest, ops.status.RoleStatus),
    "Mend a role whose record is damaged, or was written by a clock that was ahead",
))
DELETE = _listed(Operation(
    "POST", "/v1/delete", Function.ADMIN, Scope.ADMIN, "service.roles:delete",
    lambda: (ops.roles.RoleRequest, ops.roles.DeleteReply),
    "Delete a role and its leases, keeping its history",
))

TEAMS = _listed(Operation(
    "GET", "/v1/teams", Function.STATUS, Scope.READ, "service.tidying:teams",
    lambda: (ops.tidying.TeamsRequest, Page[ops.tidying.Team]),
    "List your key's team, with its counts of roles and agents",
))
TEAM_DELETE = _listed(Operation(
    "POST", "/v1/teams/delete", Function.ADMIN, Scope.ADMIN, "service.team_deletion:delete",
    lambda: (ops.tidying.TeamDeleteRequest, ops.tidying.TeamDeleteReply),
    "Delete a team with all of its records, and end its incidents",
))
PRUNE = _listed(Operation(
    "POST", "/v1/prune", Function.ADMIN, Scope.ADMIN, "service.pruning:prune",
    lambda: (ops.tidying.PruneRequest, ops.tidying.PruneReply),
    "Remove a team's old history, markers, archived mail and agents",
))
FORGET = _listed(Operation(
    "POST", "/v1/presence/forget", Function.ADMIN, Scope.AGENT, "service.tidying:forget",
    lambda: (ops.tidying.ForgetRequest, ops.tidying.ForgetReply),
    "Take an agent off the roster, until its next beat", actor="agent",
))

BEAT = _listed(Operation(
    "POST", "/v1/beat", Function.BEAT, Scope.AGENT, "service.presence:beat",
    lambda: (ops.presence.BeatRequest, ops.presence.BeatReply),
    "Say that you are alive, and renew the leases on the roles that you name", actor="agent",
))
ROSTER = _listed(Operation(
    "GET", "/v1/presence", Function.STATUS, Scope.READ, "service.presence:roster",
    lambda: (ops.base.TeamAtRequest, Page[ops.presence.AgentPresence]),
    "List a team's agents and how lately each was alive",
))

INBOX = _listed(Operation(
    "GET", "/v1/inbox", Function.STATUS, Scope.READ, "service.inbox:inbox",
    lambda: (ops.inbox.InboxRequest, Page[ops.inbox.InboxMessage]),
    "List the messages to a member and to the roles that it holds",
))
READ = _listed(Operation(
    "GET", "/v1/inbox/read", Function.STATUS, Scope.READ, "service.inbox:read",
    lambda: (ops.inbox.MessageRequest, ops.inbox.InboxMessage),
    "Read one message, waiting or archived",
))
ARCHIVE = _listed(Operation(
    "POST", "/v1/inbox/archive", Function.BEAT, Scope.AGENT, "service.inbox:archive",
    lambda: (ops.inbox.ArchiveRequest, ops.inbox.ArchiveReply),
    "Move a message that has been dealt with to the archive", actor="member",
))
SEND = _listed(Operation(
    "POST", "/v1/inbox/send", Function.BEAT, Scope.AGENT, "service.inbox:send",
    lambda: (ops.inbox.SendRequest, ops.inbox.SendReply),
    "Send a message to an agent, to whoever holds a role, or to everyone", actor="sender",
))
TAKE = _listed(Operation(
    "POST", "/v1/inbox/take", Function.BEAT, Scope.AGENT, "service.mail:take",
    lambda: (ops.mail.TakeRequest, ops.mail.TakeReply),
    "Take the oldest free message to a role that you hold", actor="agent",
))
DONE = _listed(Operation(
    "POST", "/v1/inbox/done", Function.BEAT, Scope.AGENT, "service.mail:done",
    lambda: (ops.mail.DoneRequest, ops.mail.DoneReply),
    "Archive a message that you took, and send its reply", actor="agent",
))
RETURN = _listed(Operation(
    "POST", "/v1/inbox/return", Function.BEAT, Scope.AGENT, "service.mail:give_back",
    lambda: (ops.mail.ReturnRequest, ops.mail.QueuedReply),
    "Give back a message that you took", actor="agent",
))
RETRY = _listed(Operation(
    "POST", "/v1/inbox/retry", Function.BEAT, Scope.AGENT, "service.mail:retry",
    lambda: (ops.mail.RetryRequest, ops.mail.QueuedReply),
    "Bring back a message that was set aside",
))
COLLECT_REPLY = _listed(Operation(
    "POST", "/v1/inbox/collect", Function.BEAT, Scope.AGENT, "service.waiting:collect",
    lambda: (ops.waiting.CollectRequest, ops.waiting.WaitReply),
    "Wait for the reply to a message that you sent to a role, and archive that reply",
    actor="agent",
))
SAVE_CHECKPOINT = _listed(Operation(
    "POST", "/v1/checkpoint/save", Function.BEAT, Scope.AGENT, "service.checkpoints:save",
    lambda: (ops.mail.SaveCheckpointRequest, ops.mail.SaveCheckpointReply),
    "Save your progress in a role that you hold, for a successor", actor="agent",
))
CHECKPOINTS = _listed(Operation(
    "GET", "/v1/checkpoints", Function.STATUS, Scope.READ, "service.checkpoints:checkpoints",
    lambda: (ops.mail.CheckpointsRequest, Page[ops.mail.Checkpoint]),
    "List a role's checkpoints, newest first",
))

# The sweep function has the sinks' secrets, so it can page without waiting for the next sweep.
ASK = _listed(Operation(
    "POST", "/v1/ask", Function.SWEEP, Scope.AGENT, "service.questions:ask",
    lambda: (ops.questions.AskRequest, ops.questions.QuestionStatus),
    "Ask a person, by paging the chain of a role that you hold", actor="agent",
))
ANSWER = _listed(Operation(
    "POST", "/v1/answer", Function.ADMIN, Scope.AGENT, "service.questions:answer",
    lambda: (ops.questions.AnswerRequest, ops.questions.QuestionStatus),
    "Answer a role's question. The key that asked it cannot", actor="agent",
))
WITHDRAW = _listed(Operation(
    "POST", "/v1/questions/withdraw", Function.BEAT, Scope.AGENT, "service.questions:withdraw",
    lambda: (ops.questions.WithdrawRequest, ops.questions.QuestionStatus),
    "Take back an open question", actor="agent",
))
COLLECT = _listed(Operation(
    "POST", "/v1/questions/collect", Function.BEAT, Scope.AGENT, "service.questions:collect",
    lambda: (ops.questions.CollectRequest, ops.questions.QuestionStatus),
    "Get the answer to a question of a role that you hold, and archive its message", actor="agent",
))

AGENTS = _listed(Operation(
    "GET", "/v1/agents", Function.STATUS, Scope.READ, "service.tasks:agents",
    lambda: (ops.base.TeamAtRequest, Page[ops.tasks.AgentWorkload]),
    "List a team's agents: who is alive, their roles and their open tasks",
))
SYNC = _listed(Operation(
    "POST", "/v1/tasks/sync", Function.BEAT, Scope.AGENT, "service.tasks:sync",
    lambda: (ops.tasks.SyncRequest, ops.tasks.SyncReply),
    "Store or forget some of the tasks that `agents` counts",
))

ALERTS = _listed(Operation(
    "GET", "/v1/alerts", Function.STATUS, Scope.READ, "service.alerts.incidents:alerts",
    lambda: (ops.alerts.AlertsRequest, Page[ops.alerts.IncidentStatus]),
    "List a team's open and past incidents: who was paged, who acknowledged and who is next",
))
ACK = _listed(Operation(
    "POST", "/v1/alerts/ack", Function.ADMIN, Scope.AGENT, "service.alerts.incidents:ack",
    lambda: (ops.alerts.AckRequest, ops.alerts.AckReply),
    "Take on a role's incidents, which stops their pages for a while", actor="agent",
))
ACK_MANY = _listed(Operation(
    "POST", "/v1/alerts/ack-many", Function.ADMIN, Scope.AGENT, "service.alerts.incidents:ack_many",
    lambda: (ops.alerts.AckManyRequest, ops.alerts.AckManyReply),
    "Take on the incidents of several roles", actor="agent",
))
UNACK = _listed(Operation(
    "POST", "/v1/alerts/unack", Function.ADMIN, Scope.AGENT, "service.alerts.incidents:unack",
    lambda: (ops.alerts.UnackRequest, ops.alerts.AckReply),
    "Take back a role's acknowledgement, so that its pages go on", actor="agent",
))
SWEEP = _listed(Operation(
    "POST", "/v1/sweep", Function.SWEEP, Scope.AGENT, "service.alerts.sweep:sweep",
    lambda: (ops.sweep.SweepRequest, ops.sweep.SweepReply),
    "Escalate a team's overdue roles, and deliver its waiting alerts",
))

WATCH = _listed(Operation(
    "GET", "/v1/watch", Function.STATUS, Scope.READ, "service.alerts.health:watch",
    lambda: (ops.base.OwnTeamRequest, ops.alerts.MonitoringState),
    "Read the service's clock, the caller's key, the latest sweeps and a team's sinks",
))
WATCH_SECRETS = _listed(Operation(
    "GET", "/v1/watch/secrets", Function.SWEEP, Scope.READ, "service.alerts.health:watch",
    lambda: (ops.base.OwnTeamRequest, ops.alerts.MonitoringState),
    "Read what /v1/watch gives, with whether each sink's secret is usable",
))
BACKLOGS = _listed(Operation(
    "GET", "/v1/backlogs", Function.STATUS, Scope.READ, "service.alerts.health:backlogs",
    lambda: (ops.base.TeamPageRequest, Page[ops.alerts.Backlog]),
    "List a team's alerts that have not reached their sinks, by role and sink",
))

TIMELINES = _listed(Operation(
    "GET", "/v1/timelines", Function.STATUS, Scope.READ, "service.reports:timelines",
    lambda: (ops.reports.WindowRequest, Page[ops.reports.Timeline]),
    "List each role's changes of status",
))
REPORT = _listed(Operation(
    "GET", "/v1/report", Function.STATUS, Scope.READ, "service.reports:report",
    lambda: (ops.reports.ReportRequest, Page[ops.reports.Coverage]),
    "List how well each role was attended",
))

DOWNLOAD = _listed(Operation(
    "GET", "/v1/file", Function.STATUS, Scope.READ, "transfer.file_views:read",
    lambda: (ops.files.FileRequest, ops.files.FileText),
    "Read one of a team's files",
))
LIST = _listed(Operation(
    "GET", "/v1/files", Function.STATUS, Scope.READ, "transfer.file_views:listing",
    lambda: (ops.files.FolderRequest, Page[ops.files.FolderEntry]),
    "List one of a team's folders",
))
UPLOAD = _listed(Operation(
    "POST", "/v1/file/upload", Function.ADMIN, Scope.AGENT, "transfer.file_changes:upload",
    lambda: (ops.files.UploadRequest, ops.files.FileChange),
    "Write a file. Replacing a role's document needs an admin key",
))
REMOVE = _listed(Operation(
    "POST", "/v1/file/delete", Function.ADMIN, Scope.AGENT, "transfer.file_changes:remove",
    lambda: (ops.files.RemoveRequest, ops.files.FileChange),
    "Delete a file. Deleting a role's document needs an admin key",
))

IMPORT = _listed(Operation(
    "POST", "/v1/import", Function.ADMIN, Scope.ADMIN, "transfer.handlers:import_",
    lambda: (ops.transfer.ImportRequest, ops.transfer.ImportReply),
    "Bring in some of a team's records, without replacing newer ones",
))
EXPORT = _listed(Operation(
    "GET", "/v1/export", Function.STATUS, Scope.ADMIN, "transfer.handlers:export",
    lambda: (ops.base.TeamPageRequest, Page[ops.transfer.ExportRow]),
    "List all of a team's records, sessions included",
))

VIEWER = _listed(Operation(
    "GET", "/v1/board/viewer", Function.STATUS, Scope.READ, "service.board:viewer",
    lambda: (ops.base.OwnTeamRequest, ops.board.Viewer),
    "Read the team and scope of your key, and what the board may do with it",
))
ROWS = _listed(Operation(
    "GET", "/v1/board/roles", Function.STATUS, Scope.READ, "service.board:rows",
    lambda: (ops.base.TeamPageRequest, Page[ops.board.RoleRow]),
    "List every role's status, with the length of its history",
))
ALERTING = _listed(Operation(
    "GET", "/v1/board/alerting", Function.STATUS, Scope.READ, "service.board:alerting",
    lambda: (ops.base.TeamRequest, ops.board.Alerting),
    "Read what `check` finds wrong with the sweeps and the sinks",
))
SECRETS = _listed(Operation(
    "GET", "/v1/board/secrets", Function.SWEEP, Scope.READ, "service.board:secrets",
    lambda: (ops.base.TeamRequest, ops.board.Alerting),
    "Read what `check` finds wrong with the sinks' secrets",
))
DETAIL = _listed(Operation(
    "GET", "/v1/board/role", Function.STATUS, Scope.READ, "service.board_role:detail",
    lambda: (ops.board.DetailRequest, ops.board.RoleDetail),
    "Read a role's duties, oldest mail, checkpoint and latest events",
))
# fmt: on

# All that the board can do besides reading.
BOARD_ACTIONS: tuple[Operation[Any, Any], ...] = (
    ACK,
    ACK_MANY,
    UNACK,
    ANSWER,
    RETRY,
    PARK,
    UNPARK,
    TEAM_PARK,
    TEAM_UNPARK,
    EVICT,
)
# The board's calls that the status function does not answer.
BOARD_ELSEWHERE: tuple[Operation[Any, Any], ...] = (SECRETS, *BOARD_ACTIONS)
