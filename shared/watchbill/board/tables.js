// The tables of roles and agents.

import { byId, changed, draw, el, fill, keep, listed, setText, soft, theirs } from "board/dom.js";
import { drawAxis, heldShare, spansOf, strip, stripFacts, totalsOf } from "board/strips.js";
import { WEEK, between, mark, searchable } from "board/words.js";
import { activityFact, fact, workFacts } from "board/work.js";

const AGENT_ORDER = ["unknown", "live", "no beat", "lapsed", "idle", "stale"];
const NAMES_SHOWN = 3;

const alphabet = new Intl.Collator(undefined, { numeric: true });

export const ranked = (items, rank, name) =>
  [...items].sort((a, b) => rank(a) - rank(b) || alphabet.compare(a[name], b[name]));

// Every word of the filter must be somewhere in the texts.
function matches(filter, ...texts) {
  if (!filter.length) return true;
  const all = searchable(texts.flat().join("\n"));
  return filter.every((word) => all.includes(word));
}

function tally(words) {
  const counts = new Map();
  for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
  return [...counts].map(([word, count]) => `${count.toLocaleString("en")} ${word}`).join(" · ");
}

// `part` is what was read, if anything, and why the last read failed, if it did.
function sayIfEmpty(section, part, shown, noun, command) {
  let text = "";
  if (!part.value) text = part.error ? `The ${noun} could not be read.` : "Reading…";
  else if (!part.value.length) text = command ? `No ${noun} yet. To add one: ` : `This key sees no ${noun}.`;
  else if (!shown.length) text = `No ${noun} match the filter.`;
  const note = section.querySelector(".empty");
  draw(note, [text, part.value?.length === 0 && command], ([, hint]) => [text, hint && el("code", {}, hint)]);
  note.hidden = !text;
  section.querySelector("table").hidden = Boolean(text);
}

export function some(nodes) {
  const rest = nodes.length - NAMES_SHOWN;
  return [listed(nodes.slice(0, NAMES_SHOWN)), rest > 0 && soft(` +${rest} more`)];
}

export const roleButton = (name) => el("button", { class: "link", "data-role": name }, theirs(name));

function tableRow(name, cells) {
  const row = el("tr", {}, el("th", { scope: "row" }, name));
  while (row.childElementCount <= cells) row.append(document.createElement("td"));
  return row;
}

export function drawRoles(part, timelines, filter, viewer) {
  const all = part.value ?? [];
  const named = (role) => (role.claimants.length ? role.fresh_holders : role.last_holder);
  const shown = all.filter((role) =>
    matches(filter, role.role, role.word, role.status, role.maintainer, named(role), waitersOf(role)),
  );
  setText(byId("roles-count"), tally(shown.map((role) => role.word)));
  sayIfEmpty(byId("roles"), part, shown, "roles", !viewer?.role_patterns.length && viewer?.first_role);
  if (all.length) drawAxis(byId("axis"), Date.parse(all[0].at));
  keep(
    byId("roles").querySelector("tbody"),
    shown,
    (role) => role.role,
    (role) => tableRow(roleButton(role.role), 6),
    (row, role) => drawRole(row, role, timelines.of(role)),
  );
}

const waitersOf = (role) => (role.waiting ?? []).map((each) => each.agent);

function holdersOf(role) {
  const named = role.claimants.map((each) => [theirs(each.agent), !each.holds && soft(" (contender)")]);
  named.push(...(role.stopping ?? []).map((each) => [theirs(each.agent), soft(" (stopping)")]));
  if (named.length) return some(named);
  const how = role.ended && [" (", theirs(role.ended), ")"];
  if (role.last_holder) return soft("last held by ", theirs(role.last_holder), how);
  return soft(role.reason?.replace("_", " "));
}

function drawRole(row, role, timeline) {
  const [, status, holders, left, week, share, work] = row.cells;
  draw(status, [role.word, role.look], () => mark(role.word, role.look));
  const waiting = waitersOf(role);
  draw(holders, [role.claimants, role.reason, role.last_holder, role.ended, role.stopping, role.seats, waiting], () => [
    holdersOf(role),
    role.seats && soft(` · ${role.seats}`),
    waiting.length > 0 && soft(" · waiting: ", some(waiting.map(theirs))),
  ]);
  setText(left, role.time_left);
  draw(work, workFacts(role), (facts) => facts.map(fact));
  if (!timeline || !changed(row, [role.at, { ...timeline, changes: null }])) return;
  const now = Date.parse(role.at);
  const spans = spansOf(timeline, now);
  draw(week, stripFacts(spans, now), strip);
  setText(share, heldShare(role, totalsOf(spans)));
}

export function drawRoster(part, roles, filter, viewer) {
  const held = new Map();
  const agents = new Map(part.value?.map((agent) => [agent.identity, agent]));
  for (const role of roles ?? []) {
    for (const { agent, identity, holds } of role.claimants) {
      if (!holds) continue;
      held.set(identity, [...(held.get(identity) ?? []), role.role]);
      // Only a roster that was read can show that a holder never sent a beat.
      if (!part.value || agents.has(identity)) continue;
      const { summary, activity } = role.leases.find((lease) => lease.agent === agent);
      agents.set(identity, { agent, identity, state: "no beat", summary, activity, at: role.at, workstreams: [], warnings: [] });
    }
  }
  const rolesOf = (agent) => held.get(agent.identity) ?? [];
  const shown = ranked(agents.values(), (agent) => AGENT_ORDER.indexOf(agent.state), "agent").filter(
    (agent) => matches(filter, agent.agent, agent.state, agent.summary, agent.workstreams, rolesOf(agent)),
  );
  setText(byId("roster-count"), tally(shown.map((agent) => agent.state)));
  sayIfEmpty(byId("roster"), { ...part, value: part.value && [...agents] }, shown, "agents", viewer?.first_agent);
  keep(
    byId("roster").querySelector("tbody"),
    shown,
    (agent) => agent.agent,
    (agent) => tableRow(theirs(agent.agent), 4),
    (row, agent) => drawAgent(row, agent, rolesOf(agent)),
  );
}

function drawAgent(row, agent, roles) {
  if (!changed(row, [agent, roles])) return;
  const [, state, holding, seen, work] = row.cells;
  draw(state, agent.state, (word) => mark(word, word === "no beat" ? "stale" : word));
  draw(holding, roles, () => listed(roles.map(roleButton)));
  setText(seen, agent.last_seen ? `${between(agent.last_seen, agent.at)} ago` : "");
  const doing = agent.activity && activityFact(agent.activity, agent.at);
  draw(work, [agent.summary, agent.workstreams, agent.warnings, doing], () => [
    agent.workstreams.map((name) => el("bdi", { class: "tag" }, name)),
    theirs([agent.summary, ...agent.warnings].join(" ").trim()),
    doing && el("div", {}, fact(doing)),
  ]);
}

export function drawLegend() {
  const sample = (word) => strip(stripFacts([{ word, start: 0, end: WEEK }], WEEK));
  const item = (word) => el("li", {}, fill(sample(word), { "aria-hidden": "true" }, []), word);
  byId("legend").append(...["held", "vacant", "contested", "dormant", "unknown"].map(item));
}
