// One role, opened: who has or had it, who was told, and its week, duties and history.

import { actionButton } from "board/actions.js";
import { MOST_EVENTS, STATUS_WORDS } from "board/constants.js";
import { byId, draw, el, listed, soft, theirs } from "board/dom.js";
import { drawAxis, spansOf, strip, stripFacts } from "board/strips.js";
import { ackButton } from "board/trouble.js";
import { HOUR, MINUTE, between, duration, mark, percent, phrase, when, withCode } from "board/words.js";

const FIRST_EVENTS = 30;
const AGENT_LINKS = { lapsed: " for ", evicted: " " };

const heading = (text) => el("h3", {}, text);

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
  // The role's event counts at the last request for its history, and the latest reply.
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

  // The figures take the role's whole week to work out, so they are read once a minute at most.
  async follow(role) {
    if (!role) return;
    const kept = this.#past.coverage;
    const current = kept && Date.parse(role.at) - Date.parse(kept.at) < MINUTE;
    const state = JSON.stringify([role.events, role.unstored_events, this.#wanted]);
    if (current && state === this.#asked) return;
    this.#asked = state;
    try {
      const [detail, [coverage]] = await Promise.all([
        this.#service.get("board/role", { role: this.name, events: this.#wanted }),
        current ? [kept] : this.#service.all("report", { roles: this.name }),
      ]);
      if (state === this.#asked) this.#past = { detail, coverage };
    } catch (error) {
      this.#asked = null;
      this.#past = { ...this.#past, error: error.message };
    }
  }

  // Until the roles are `read`, a missing one may only be slow to come.
  draw(role, read, timeline, staleWarning) {
    draw(byId("detail-title"), this.name, theirs);
    draw(byId("detail-status"), role ? [role.word, role.look] : read && ["not found", "deleted"], (said) => said && mark(...said));
    const missing = read && !role && `Team ${this.#service.team} has no such role. It was deleted, or is another team's.`;
    const warnings = warningsOf([staleWarning, missing].filter(Boolean));
    redraw(byId("detail-now"), [warnings, role ? presentOf(role, timeline, this.#service.viewer.actions) : []]);
    redraw(byId("detail-past"), missing && !this.#past.detail ? [] : [pastOf(this.#past)]);
    const events = this.#past.detail?.events ?? [];
    byId("more-events").hidden = events.length !== FIRST_EVENTS || events.at(-1).number === 1;
  }
}

function presentOf(role, timeline, actions) {
  const now = Date.parse(role.at);
  const axis = el("div");
  drawAxis(axis, now);
  const leases = role.claimants.map(({ agent }) => role.leases.find((each) => each.agent === agent));
  const offer = (label, path, more) => actions.includes(path) && actionButton(label, path, { role: role.role, ...more });
  const buttons = [
    ...role.paging.map((each) => ackButton(role.role, each)),
    role.parked ? offer("Unpark", "unpark") : role.registered && offer("Park", "park"),
    ...leases.map(({ agent }) => offer(["Evict ", theirs(agent)], "evict", { agent })),
  ].filter(Boolean);
  return [
    leases.map((each) => leaseOf(each, role)),
    role.policy && !role.claimants.some((each) => each.holds) && lastHolderOf(role),
    role.paging.map((each) => el("p", { class: "paging" }, role.paging.length > 1 && soft(`As ${each.kind}: `), phrase(each.says))),
    role.policy && role.troubles.length > 0 && !role.paging.length && el("p", {}, "Nobody has been paged yet."),
    role.quiet && el("p", {}, `${role.quiet}, so nobody is paged until ${when(role.quiet_until, role.at)}.`),
    buttons.length > 0 && el("div", { class: "buttons" }, buttons),
    warningsOf(role.warnings),
    role.policy &&
      figures([
        ["Policy", role.policy],
        ...(role.seats ? [["Seats", role.seats]] : []),
        ["SLA", duration(role.sla_hours * HOUR)],
        ["Maintainer", role.maintainer ? theirs(role.maintainer) : "none"],
        ["Time left", role.time_left || "unknown"],
        ...(role.escalate_to.length ? [["Escalates to", listed(role.escalate_to.map(theirs))]] : []),
        ...(role.active_hours ? [["Active hours", role.active_hours]] : []),
        ...(role.timezone ? [["Time zone", role.timezone]] : []),
        ...(role.severity ? [["Severity", role.severity]] : []),
        ...(role.failures ? [["Failures in a row", role.failures]] : []),
      ]),
    role.stopping?.map((each) =>
      el("p", {}, theirs(each.agent), soft(` has up to ${between(role.at, each.until)} left to stop its work.`)),
    ),
    role.runbook && el("p", {}, soft("Runbook: "), runbookOf(role.runbook)),
    role.waiting?.length > 0 && [
      heading("Waiting"),
      el("ol", {}, role.waiting.map((each) => el("li", {}, theirs(each.agent), soft(` for ${between(each.since, role.at)}`)))),
    ],
    heading("Last 7 days"),
    timeline && [strip(stripFacts(spansOf(timeline, now), now)), axis],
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
  );
}

function pastOf({ detail, coverage, error }) {
  const failure = warningsOf(error ? [`Duties and history could not be read: ${error}`] : []);
  if (!detail) return error ? failure : el("p", { class: "soft" }, "Reading…");
  const cut = detail.events.length === MOST_EVENTS;
  return [
    failure,
    coverage && coverageOf(coverage),
    warningsOf([...new Set([...detail.warnings, ...(coverage?.warnings ?? [])])]),
    heading("Duties"),
    detail.duties?.trim()
      ? el("p", { class: "duties", dir: "auto" }, detail.duties.trim())
      : el("p", { class: "soft" }, detail.warnings.length ? "Not known." : "None are written down."),
    detail.checkpoint_ref && el("p", {}, soft("Checkpoint: "), theirs(detail.checkpoint_ref)),
    heading("History"),
    el("ol", { class: "events" }, detail.events.map((each) => eventOf(each, detail.at))),
    cut && el("p", { class: "soft" }, withCode("`watchbill roles history` lists the earlier events.")),
  ];
}

function coverageOf(coverage) {
  const time = (seconds) => (seconds === null ? "–" : duration(seconds * 1000));
  const share = coverage.coverage === null ? "–" : percent(coverage.coverage);
  return [
    figures([
      ["Held", coverage.unknown_seconds ? "unknown" : share],
      ["Longest gap", time(coverage.longest_gap_seconds || null)],
      ["Incidents", coverage.incidents ?? "–"],
      ["Time to recover", time(coverage.mean_recovery_seconds)],
    ]),
    coverage.holders?.length > 0 &&
      el("p", {}, soft("Holders in these 7 days: "), listed(coverage.holders.map(theirs))),
  ];
}

// How the event ended a tenure, unless its kind says that already.
function causeOf({ kind, cause, exit_code: code }) {
  if (code) return `exit code ${code}`;
  return cause !== kind && cause?.replace("_", " ");
}

function eventOf(event, now) {
  const note = event.detail || event.summary;
  const cause = causeOf(event);
  const idle = event.status === "HELD" && event.counts_as;
  return el(
    "li",
    {},
    el("time", { datetime: event.at, title: event.at }, when(event.at, now)),
    el(
      "span",
      {},
      el("strong", {}, event.kind.replace("_", " ")),
      event.agent && [AGENT_LINKS[event.kind] ?? " by ", theirs(event.agent)],
      cause && soft(` · ${cause}`),
      note && soft(" · ", theirs(note)),
    ),
    idle
      ? mark("not taken up", "vacant")
      : event.status !== event.was && event.status && mark(STATUS_WORDS[event.status]),
  );
}
