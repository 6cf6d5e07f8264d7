// One role, opened: who has or had it, who was told, its work, and its week, duties and history.

import { ackButtons, actionButton, answerButton } from "board/actions.js";
import { MOST_EVENTS, STATUS_WORDS } from "board/constants.js";
import { byId, draw, el, heading, listed, soft, theirs } from "board/dom.js";
import { drawAxis, heldShare, longestGap, spansOf, strip, stripFacts, totalsOf } from "board/strips.js";
import { questionOf } from "board/trouble.js";
import { HOUR, MINUTE, between, duration, localTimes, mark, phrase, sentence, when, withCode } from "board/words.js";
import { activityFact, checkpointOf, fact, mailOf } from "board/work.js";

const FIRST_EVENTS = 30;
const AGENT_LINKS = { lapsed: " for ", evicted: " " };
// The detail of these quotes a user, whose words stay as they are.
const QUOTING = ["asked", "answered", "withdrawn", "pinged"];

const warningsOf = (warnings) => warnings.map((text) => el("p", { class: "warning" }, text));

const figures = (pairs) =>
  el("dl", {}, pairs.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))));

// A refresh changes the ages, and must leave the rest, with its focus and selected text, alone.
function redraw(parent, parts) {
  const fresh = parts.flat(Infinity).filter(Boolean);
  const nodes = new Map([...parent.children].map((node) => [node.outerHTML, node]));
  const wanted = fresh.map((node) => {
    const kept = nodes.get(node.outerHTML);
    nodes.delete(node.outerHTML);
    return kept ?? node;
  });
  for (const node of [...parent.children]) if (!wanted.includes(node)) node.remove();
  wanted.forEach((node, index) => parent.children[index] === node || parent.insertBefore(node, parent.children[index]));
}

export class Detail {
  #service;
  #wanted = FIRST_EVENTS;
  // How the role stood at the last request for the rest of it, and the latest reply.
  #asked = null;
  #past = {};
  name;

  constructor(service, name) {
    this.#service = service;
    this.name = name;
  }

  showMore() {
    this.#wanted = MOST_EVENTS;
  }

  // The service's spelling of the name, which a link may have in another letter case.
  get spelling() {
    return this.#past.detail?.role ?? this.name;
  }

  // With no row of this name, only the service can say why there is none.
  async follow(role) {
    const { detail, coverage } = this.#past;
    const current = role && detail && Date.parse(role.at) - Date.parse(detail.at) < MINUTE;
    const state = JSON.stringify([role?.events, role?.unstored_events, role?.mail, role?.checkpoint, this.#wanted]);
    if (current && state === this.#asked) return;
    this.#asked = state;
    // The report takes the role's whole week to work out, and mail does not change it.
    const reported = current && detail.events[0]?.number === role.events + role.unstored_events;
    try {
      const [detail, [report]] = await Promise.all([
        this.#service.get("board/role", { role: this.name, events: this.#wanted }),
        reported || !role ? [coverage] : this.#service.all("report", { roles: this.name }),
      ]);
      if (state === this.#asked) this.#past = { detail, coverage: report };
    } catch (error) {
      this.#asked = null;
      this.#past = { ...this.#past, error };
    }
  }

  draw(role, timeline, staleWarning) {
    const { detail, coverage, error } = this.#past;
    const { viewer, team } = this.#service;
    const absence = !role && {
      not_found: ["not found", `Team ${team} has no such role. It was deleted, or the link is for another team.`],
      forbidden: ["not shown", `This key cannot tell how the role is. ${sentence(error?.message ?? "")}`],
    }[error?.code];
    draw(byId("detail-title"), this.name, theirs);
    draw(byId("detail-status"), role ? [role.word, role.look] : absence && [absence[0], "deleted"], (said) => said && mark(...said));
    const spans = timeline && spansOf(timeline, Date.parse(role.at));
    redraw(byId("detail-now"), [
      warningsOf([staleWarning, absence?.[1]].filter(Boolean)),
      role && [presentOf(role, viewer), detail && mailOf(role, detail.mail, viewer.actions), checkpointOf(role, detail?.checkpoint), settingsOf(role)],
    ]);
    redraw(byId("detail-past"), [role && weekOf(role, spans, coverage), absence && !detail ? [] : pastOf(this.#past)]);
    const events = detail?.events ?? [];
    byId("more-events").hidden = events.length !== FIRST_EVENTS || events.at(-1).number === 1;
  }
}

function presentOf(role, viewer) {
  const { at } = role;
  const leases = role.claimants.map(({ agent }) => role.leases.find((each) => each.agent === agent));
  const offer = (label, path, more) => viewer.actions.includes(path) && actionButton(label, path, { role: role.role, ...more });
  const park = { seen: role.park_seen, until: role.parked_until };
  const buttons = [
    // One acknowledgement covers all of the role's alerts.
    ...ackButtons(role.role, role.paging.find((each) => each.may_ack)),
    role.parked ? offer("Unpark", "unpark", park) : role.registered && offer("Park", "park", park),
    ...leases.map(({ agent, seen, since }) => offer(["Evict ", theirs(agent)], "evict", { agent, seen, since })),
  ].filter(Boolean);
  const output = role.last_failure?.output;
  return [
    role.policy && role.trouble.map((each) => el("p", { class: `cause ${each.look}` }, "It ", phrase(each.says, at))),
    leases.map((each) => leaseOf(each, role)),
    role.policy && !role.claimants.some((each) => each.holds) && lastHolderOf(role),
    role.stopping?.map((each) => el("p", {}, theirs(each.agent), soft(` has up to ${between(at, each.until)} left to stop its work.`))),
    output && [el("p", { class: "soft" }, "The end of the last failure's output:"), el("pre", {}, output)],
    role.paging.map((each) => el("p", { class: "paging" }, role.paging.length > 1 && soft(`As ${each.kind}: `), phrase(each.says))),
    role.policy && role.troubles.length > 0 && !role.paging.length && el("p", {}, "Nobody has been paged yet."),
    role.quiet && el("p", {}, quietOf(role)),
    role.runbook && el("p", {}, soft("Runbook: "), runbookOf(role.runbook)),
    buttons.length > 0 && el("div", { class: "buttons" }, buttons),
    viewer.scope !== "admin" && el("p", { class: "soft" }, `This ${viewer.scope} key cannot ${viewer.scope === "read" ? "act on the role" : "park or evict"}. An admin key can.`),
    warningsOf(role.warnings),
    role.questions?.length > 0 && heading("Questions"),
    role.requests.map(({ question }) => question && [
      el("div", { class: "message" }, soft(theirs(question.agent), `, ${when(question.asked_at, at)}`), questionOf(question, viewer)),
      answerButton(question),
    ]),
    role.waiting?.length > 0 && [
      heading("Waiting for a seat"),
      el("ol", {}, role.waiting.map((each) => el("li", {}, theirs(each.agent), soft(` for ${between(each.since, at)}`)))),
    ],
  ];
}

function quietOf({ quiet, quiet_until: until, parked_until: parked, at }) {
  if (!parked || parked === until) return `${quiet}, so nobody is paged until ${when(until, at)}.`;
  return `${quiet} until ${when(parked, at)}. It is then outside its active hours, so nobody is paged until ${when(until, at)}.`;
}

function settingsOf(role) {
  const pairs = Object.entries({
    Policy: role.policy,
    Seats: role.seats,
    SLA: duration(role.sla_hours * HOUR),
    Maintainer: role.maintainer ? theirs(role.maintainer) : "none",
    "Time left": role.time_left || "unknown",
    "Escalates to": role.escalate_to?.length && listed(role.escalate_to.map(theirs)),
    "Active hours": role.active_hours,
    "Time zone": role.timezone,
    Severity: role.severity,
    "Failures in a row": role.failures,
  });
  const runs = role.next_runs?.map((each) => when(each, role.at)).join(" · ");
  return [
    role.schedule_words && [heading("Schedule"), el("p", {}, sentence(role.schedule_words), runs && el("div", { class: "soft" }, `Next runs: ${runs}`))],
    role.policy && [heading("Settings"), figures(pairs.filter(([, value]) => value))],
  ];
}

// The first two figures come from the row's own timeline, so the two cannot differ.
function weekOf(role, spans, coverage) {
  const now = Date.parse(role.at);
  const axis = el("div");
  drawAxis(axis, now);
  const time = (milliseconds) => (milliseconds ? duration(milliseconds) : "–");
  return [
    heading("Last 7 days"),
    spans && [
      el("div", {}, strip(stripFacts(spans, now))),
      axis,
      figures([
        ["Held", heldShare(role, totalsOf(spans))],
        ["Longest gap", time(longestGap(spans))],
        ["Incidents", coverage?.incidents ?? "–"],
        ["Time to recover", time(coverage?.mean_recovery_seconds * 1000)],
      ]),
    ],
    coverage?.holders?.length > 0 && el("p", {}, soft("Holders in these 7 days: "), listed(coverage.holders.map(theirs))),
  ];
}

const runbookOf = (text) =>
  /^https?:\/\/\S+$/.test(text) ? el("a", { href: text, target: "_blank", rel: "noreferrer" }, text) : theirs(text);

function lastHolderOf({ last_ending: last, ended, at }) {
  if (!last) return el("p", {}, "Nobody has held it.");
  return el(
    "p",
    {},
    ["Last held by ", el("strong", {}, theirs(last.agent)), ` until ${when(last.until, at)}, ${between(last.until, at)} ago`],
    ended && [" (", theirs(ended), ")"],
    ".",
    last.summary && el("div", { class: "soft" }, "Last summary: ", theirs(last.summary)),
  );
}

function leaseOf(lease, role) {
  const standing = lease.offered ? "was offered it" : lease.granted ? "has held it" : "has contended";
  return el(
    "p",
    {},
    el("strong", {}, theirs(lease.agent)),
    soft(` ${standing} for ${between(lease.since, role.at)}`),
    soft(` · refreshed ${between(lease.refreshed_at, role.at)} ago`),
    lease.summary && el("div", {}, theirs(lease.summary)),
    lease.activity && el("div", {}, fact(activityFact(lease.activity, role.at))),
  );
}

function pastOf({ detail, coverage, error }) {
  const failure = warningsOf(error ? [`Mail, duties and history could not be read: ${error.message}`] : []);
  if (!detail) return error ? failure : el("p", { class: "soft" }, "Reading…");
  const cut = detail.events.length === MOST_EVENTS;
  return [
    failure,
    warningsOf([...new Set([...detail.warnings, ...(coverage?.warnings ?? [])])]),
    heading("Duties"),
    detail.duties?.trim()
      ? el("p", { class: "duties", dir: "auto" }, detail.duties.trim())
      : el("p", { class: "soft" }, detail.warnings.length ? "Not known." : "None are written down."),
    detail.checkpoint_ref && el("p", {}, soft("Checkpoint file: "), theirs(detail.checkpoint_ref)),
    heading("History"),
    el("ol", { class: "events" }, detail.events.map((each) => eventOf(each, detail.at))),
    cut && el("p", { class: "soft" }, withCode("`watchbill roles history` lists the earlier events.")),
  ];
}

// How the event ended a tenure, unless its kind says that already.
function causeOf({ kind, cause, exit_code: code }) {
  if (code) return `exit code ${code}`;
  return cause !== kind && cause?.replace("_", " ");
}

function actorOf({ via, name, key_id: key }) {
  if (via === "key") return name ? [theirs(name), ` (key ${key})`] : `key ${key}`;
  return [theirs(name), via === "link" ? ", through an alert's link" : ", without a key"];
}

function eventOf(event, now) {
  const note = (QUOTING.includes(event.kind) ? event.detail : localTimes(event.detail, now)) || event.summary;
  const cause = causeOf(event);
  const idle = event.status === "HELD" && event.counts_as;
  return el(
    "li",
    {},
    el("time", { datetime: event.at }, when(event.at, now)),
    el(
      "span",
      {},
      el("strong", {}, event.kind.replace("_", " ")),
      event.agent && [AGENT_LINKS[event.kind] ?? " by ", theirs(event.agent)],
      cause && soft(` · ${cause}`),
      note && soft(" · ", theirs(note)),
      event.actor && el("div", { class: "soft" }, "Done by ", actorOf(event.actor)),
      event.output && el("pre", {}, event.output),
    ),
    idle
      ? mark("not taken up", "vacant")
      : event.status !== event.was && event.status && mark(STATUS_WORDS[event.status]),
  );
}
