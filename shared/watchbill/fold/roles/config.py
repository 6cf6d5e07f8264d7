"""The keys of a role. Reading a document, `lint`, `define` and the status all go by `KEYS`."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any, Literal, NamedTuple

from watchbill.fold.names import agent_name
from watchbill.fold.record import Record
from watchbill.fold.roles import key_readers as read
from watchbill.fold.roles.key_readers import Policy as Policy
from watchbill.fold.roles.key_readers import Severity
from watchbill.fold.roles.schedule import read_cron
from watchbill.fold.times import DAY, MINUTE, iso, parse_duration, parse_time, spell_seconds
from watchbill.fold.zones import zone_name


class RoleConfig(Record, frozen=True, kw_only=True):
    """What the rules need from a role's document: a field for each of `KEYS`."""

    policy: Policy = Policy.SHARED
    sla_hours: float = 24.0
    maintainer: str | None = None
    dormant_until: datetime | None = None
    alert_after_failures: int | Literal["never"] = 3
    escalate_to: tuple[str, ...] = ()
    # Both are in seconds.
    escalate_after: float = 15.0 * MINUTE
    repeat_after: float | Literal["never"] = 1.0 * DAY
    runbook: str | None = None
    severity: Severity | None = None
    active_hours: str | None = None
    timezone: str | None = None
    max_holders: int | None = None
    min_holders: int = 1
    max_attempts: int = 5
    # In seconds. None stands for the default, which follows the SLA.
    respond_within: float | Literal["never"] | None = None
    schedule: str | None = None
    # In seconds.
    max_run: float | None = None
    warnings: tuple[str, ...] = ()
    # The stored format under which the document was read. Later keys meant nothing then.
    format: int = 1

    @property
    def seats(self) -> int | None:
        """How many may hold it at once. An exclusive role is a pool of one."""
        return 1 if self.policy is Policy.EXCLUSIVE else self.max_holders

    def contradiction(self) -> tuple[str, str] | None:
        """A key whose value cannot go with the others, and why."""
        if (self.max_holders or 1) > (self.seats or 1):
            return "max_holders", "an exclusive role has one holder; make the policy shared"
        if self.seats and self.min_holders > self.seats:
            return "min_holders", f"the role has only {self.seats} seat(s); lower it"
        if self.schedule and self.min_holders > 1:
            return "min_holders", "a role with a schedule wants one run at each time; remove one"
        if self.max_run and not self.schedule:
            return "max_run", "the role has no schedule; give it one, or remove max_run"
        return None


DEFAULT_CONFIG = RoleConfig()
# A role with a schedule has these defaults instead.
SCHEDULED_DEFAULTS = {"sla_hours": 1.0, "alert_after_failures": 1}


class RoleKey(NamedTuple):
    name: str
    # From the text that a person typed to the value. It raises `BadInput`.
    read: Callable[..., Any]
    # A document that leaves the key blank is told that this applies.
    default: str = ""
    # Set for a key that `define` takes as an option.
    metavar: str = ""
    help: str = ""
    # Spellings, in letters only, that are plainly meant as the key and too far off to be found.
    meant_by: tuple[str, ...] = ()
    # Refuses text that could be a slip. Quotes in a document say that it is meant.
    unless_quoted: Callable[[str], None] = lambda typed: None
    # If set, a value that cannot be read is ignored with these words, and not refused.
    ignored: str = ""
    # Whether a value could keep alerts back, so that only an admin may set it.
    mutes: Callable[[Any], bool] = lambda value: False
    # The stored format in which the key gained its meaning.
    format: int = 1
    # Whether `read` also takes a list.
    many: bool = False
    # Whether a number is a duration in seconds.
    seconds: bool = False
    # Whether it may be a time on the role's wall clock, so that `read` also takes a `zone`.
    local: bool = False

    def read_option(self, given: object) -> Any:
        """From the text of an option, or a value in a request. An empty one removes the key."""
        typed = self.spell(given)
        if not typed and not self.default:
            return given
        if isinstance(typed, str):
            self.unless_quoted(typed)
        return self.read(typed)

    def spell(self, value: object) -> str | tuple[str, ...]:
        """What `read` takes back as the same value."""
        if isinstance(value, tuple):
            return value
        if self.seconds and isinstance(value, int | float):
            return spell_seconds(value)
        return spell(value)


def spell(value: object) -> str:
    """Text that the value's key reads back as the same value."""
    if isinstance(value, datetime):
        return iso(value)
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


_KEYS = (
    RoleKey(
        "policy",
        read.policy,
        default="shared",
        metavar="shared|exclusive",
        help="Whether many agents may hold it, or one. Default: shared.",
        meant_by=("policies",),
    ),
    RoleKey(
        "sla_hours",
        read.sla_hours,
        default="24",
        metavar="N",
        help="Hours, or a duration such as 15m. Default: 24, or 1 with a schedule.",
        meant_by=("sla", "slah", "sladays", "slaminutes", "slamins", "slaseconds", "hourssla"),
        mutes=lambda hours: hours > 7 * 24,
    ),
    RoleKey(
        "maintainer",
        lambda typed: agent_name("maintainer", typed),
        default="the team's fallback",
        metavar="NAME",
        help="Who is told when the role goes unattended.",
        meant_by=("maintainedby",),
        unless_quoted=read.require_one_maintainer,
    ),
    RoleKey(
        "dormant_until",
        partial(parse_time, "dormant_until"),
        meant_by=("dormant", "dormantto", "parkeduntil", "parkuntil"),
        # A typo must never mute a role, nor keep it from being defined.
        ignored="is not a time, so the role is not parked; write it as 2031-08-05 or "
        "2031-08-05T09:00:00Z",
        mutes=lambda until: True,
        local=True,
    ),
    RoleKey(
        "alert_after_failures",
        partial(read.count_or_never, "alert_after_failures"),
        default="3",
        metavar="N|never",
        help="Alert when this many tenures in a row have failed. Default: 3, or 1 with a schedule.",
        meant_by=("alertafterfailure", "alertonfailures"),
        mutes=lambda count: count == "never" or count > 10,
        format=2,
    ),
    RoleKey(
        "escalate_to",
        read.chain,
        metavar="NAME,...",
        help="Who is paged after the maintainer, in turn. @ROLE is whoever holds that role.",
        meant_by=("escalation", "escalations", "escalationchain", "escalationpolicy", "escalate"),
        unless_quoted=read.require_names_apart,
        format=2,
        many=True,
    ),
    RoleKey(
        "escalate_after",
        partial(parse_duration, "escalate_after"),
        default="15m",
        metavar="DURATION",
        help="How long each name has to acknowledge, before the next is paged. Default: 15m.",
        meant_by=("escalationdelay", "escalateevery", "escalatein"),
        mutes=lambda seconds: seconds > DAY,
        format=2,
        seconds=True,
    ),
    RoleKey(
        "repeat_after",
        partial(read.duration_or_never, "repeat_after"),
        default="24h",
        metavar="DURATION|never",
        help="How long after the last page the chain starts again. Default: 24h.",
        meant_by=("repeat", "repeatevery", "repeatinterval", "remindafter"),
        mutes=lambda seconds: seconds == "never" or seconds > 7 * DAY,
        format=2,
        seconds=True,
    ),
    RoleKey(
        "runbook",
        read.runbook,
        metavar="URL",
        help="Where to read what to do. Every alert names it.",
        meant_by=("runbookurl", "runbooklink"),
        format=2,
    ),
    RoleKey(
        "severity",
        read.severity,
        metavar="critical|error|warning|info",
        help="The severity of its alerts. By default a vacancy is critical.",
        mutes=lambda severity: severity in (Severity.WARNING, Severity.INFO),
        format=2,
    ),
    RoleKey(
        "active_hours",
        read.active_hours,
        metavar="HOURS",
        help="When it must be held, such as 'Mon-Fri 09:00-17:00 Europe/Berlin'. Default: always.",
        meant_by=("workinghours", "businesshours", "officehours", "workhours"),
        mutes=lambda hours: True,
        format=2,
        many=True,
    ),
    RoleKey(
        "timezone",
        partial(zone_name, "timezone"),
        metavar="ZONE",
        help="The time zone of its schedule, hours and parks, such as Europe/Berlin. Default: UTC.",
        meant_by=("tz", "zone", "tzname", "tzid"),
        format=3,
    ),
    RoleKey(
        "max_holders",
        partial(read.holders, "max_holders"),
        metavar="N",
        help="How many agents may hold a shared role at once. Default: any number.",
        meant_by=("seats", "maximumholders", "holdersmax"),
        format=2,
    ),
    RoleKey(
        "min_holders",
        partial(read.holders, "min_holders", least=0),
        default="1",
        metavar="N",
        help="Alert when fewer than this have held it for its SLA. With 0, it needs a holder only "
        "while it has mail. Default: 1.",
        meant_by=("minimumholders", "holdersmin"),
        mutes=lambda count: count == 0,
        format=2,
    ),
    RoleKey(
        "max_attempts",
        partial(read.count, "max_attempts"),
        default="5",
        metavar="N",
        help="Set a message aside after this many failed attempts. Default: 5.",
        meant_by=("maxretries", "maximumattempts", "attemptsmax"),
        format=3,
    ),
    RoleKey(
        "respond_within",
        partial(read.duration_or_never, "respond_within"),
        default="the SLA, and at least 15m",
        metavar="DURATION|never",
        help="Alert when mail is not done within this time. Default: the SLA, and at least 15m.",
        meant_by=("replywithin", "responsetime", "respondin", "answerwithin"),
        mutes=lambda seconds: seconds == "never" or seconds > 7 * DAY,
        format=3,
        seconds=True,
    ),
    RoleKey(
        "schedule",
        read_cron,
        metavar="CRON",
        help="When a run must begin, such as '0 2 * * 1-5' or @daily. It has the SLA to do so.",
        meant_by=("cron", "crontab", "cronschedule", "cronexpression"),
        mutes=lambda schedule: True,
        format=3,
    ),
    RoleKey(
        "max_run",
        partial(parse_duration, "max_run"),
        metavar="DURATION",
        help="Alert when a scheduled run takes longer than this.",
        meant_by=("maxruntime", "maxduration", "maximumrun", "runmax"),
        format=3,
        seconds=True,
    ),
)
KEYS = {key.name: key for key in _KEYS}
OPTIONS = {key.name: key for key in _KEYS if key.metavar}
