// The top of the board: what is wrong, what waits for a person, and what someone has taken on.

import { ackButtons, actionButton, answerButton } from "board/actions.js";
import { byId, draw, el, keep, quoted, setText, soft, theirs } from "board/dom.js";
import { roleButton, some } from "board/tables.js";
import { mark, phrase, plural, sentence, when } from "board/words.js";

const FINDINGS_SHOWN = 6;

const isTaken = (finding) => finding.paging?.acknowledged_by;
const things = (count, verb) => `${plural(count, "thing")} ${verb}${count === 1 ? "s" : ""}`;

const gather = (sources, list) =>
  sources.flatMap((of) =>
    (of?.[list] ?? []).map((each, index) => ({ ...each, of, key: `${each.question?.id ?? index}/${each.role ?? ""}` })),
  );

// Returns how many things want a person now. The filter never hides any.
export function drawTrouble(roles, alerting, viewer, doubted) {
  // Failing alerts come first, because this page may then be the only place where the rest is seen.
  const all = gather([alerting, ...(roles ?? [])], "trouble");
  const [open, taken, requests] = [all.filter((each) => !isTaken(each)), all.filter(isTaken), gather(roles ?? [], "requests")];
  const now = roles?.[0]?.at;
  const [verdict, tone] = verdictOn(open, taken, requests, roles, alerting, doubted);
  byId("trouble").className = tone;
  const limited = viewer?.role_patterns.length && !doubted && roles && alerting;
  setText(byId("verdict"), verdict + (limited ? " in what this key sees" : ""));
  setText(byId("requests-title"), `${things(requests.length, "wait")} for a person`);
  setText(byId("taken-title"), `${taken.length.toLocaleString("en")} acknowledged`);
  setText(byId("to-requests"), `Waiting for a person (${requests.length})`);
  byId("requests").hidden = byId("to-requests").hidden = !requests.length;
  byId("taken").hidden = !taken.length;
  for (const [id, findings] of Object.entries({ trouble: open, requests, taken })) drawList(byId(id), findings, now, viewer);
  drawAckAll(open);
  drawParks(roles ?? [], alerting, viewer, now);
  draw(byId("key-note"), viewer, keyNote);
  return open.length + requests.length;
}

function verdictOn(open, taken, requests, roles, alerting, doubted) {
  if (open.length) return [`${things(open.length, "need")} attention`, open.every((each) => each.look === "notice") ? "notice" : "alarm"];
  if (doubted) return ["Cannot tell whether anything needs attention", "unknown"];
  if (!roles || !alerting) return ["Reading…", ""];
  if (!roles.length) return ["No roles to watch", ""];
  if (alerting.parked_until) return ["Alerts are muted", "dormant"];
  if (taken.length) return ["Every alert is acknowledged", "notice"];
  return requests.length ? ["No alerts", ""] : ["Nothing needs attention", "held"];
}

function drawList(section, findings, now, viewer) {
  const toggle = section.querySelector(".more");
  const whole = toggle.ariaExpanded === "true";
  toggle.hidden = findings.length <= FINDINGS_SHOWN;
  setText(toggle, whole ? "Show fewer" : `Show all ${findings.length}`);
  keep(
    section.querySelector(".findings"),
    whole ? findings : findings.slice(0, FINDINGS_SHOWN),
    (finding) => finding.key,
    ({ role }) => el("li", {}, el("span"), el("div", {}, role && [roleButton(role), " "], el("span"), el("div"), el("div", { class: "soft paging" })), el("div", { class: "buttons" })),
    (item, { role, look, word, says, hint, paging, question, of }) => {
      const [status, words, buttons] = item.children;
      const [said, asked, paged] = [...words.children].slice(-3);
      draw(status, [look, word], () => mark(word, look));
      draw(said, [says, hint], () => [phrase(says, now), soft(phrase(hint, now))]);
      draw(asked, question, () => questionOf(question, viewer));
      draw(paged, paging?.says, () => paging && phrase(paging.says));
      const mail = of.mail?.set_aside > 0 && ["unserved", "set aside"].includes(word);
      draw(buttons, [question ?? { ...paging, says: null }, mail], () => [
        mail && el("button", { "data-role": role }, "See the mail"),
        question ? answerButton(question) : ackButtons(role, paging).at(-1),
      ]);
    },
  );
}

// The note on the key already says why a weaker one cannot answer.
export const questionOf = (question, viewer) =>
  question && [quoted(question.text), question.refusal && viewer.scope === "admin" && el("p", { class: "soft" }, sentence(question.refusal))];

// One acknowledgement covers all of a role's trouble, and one request has one name.
function drawAckAll(open) {
  const offered = open.filter((each) => each.paging?.may_ack);
  const agent = offered[0]?.paging.ack_as;
  const seen = new Map(offered.filter((each) => each.paging.ack_as === agent).map((each) => [each.role, each.paging.seen]));
  const alerts = [...seen].map(([role, seen]) => ({ role, seen }));
  const label = `Acknowledge ${alerts.length === open.length ? `all ${alerts.length}` : plural(alerts.length, "role")}`;
  draw(byId("ack-all"), [alerts, agent, label], () => alerts.length > 1 && actionButton(label, "alerts/ack-many", { alerts, agent }));
}

function drawParks(roles, alerting, viewer, now) {
  const { parked_until: until, park_seen: seen } = alerting ?? {};
  const offer = (label, path) => alerting && viewer.actions.includes(path) && actionButton(label, path, { seen, until });
  const parked = roles.filter((role) => role.parked).map((role) => role.role);
  const exempt = roles.filter((role) => !role.parked).map((role) => role.role);
  draw(byId("park-team"), [seen, until, roles.length > 0], () => !until && roles.length > 0 && offer("Park the team", "teams/park"));
  draw(byId("team-park"), until && [seen, until, exempt], () => until && [
    el(
      "p",
      {},
      el("strong", {}, `The team is parked until ${when(until, now ?? until)}.`),
      " Until then nobody is paged about a role that is vacant, late or failing",
      exempt.length > 0 && [", except for ", some(exempt.map(roleButton))],
      ".",
    ),
    offer("Unpark the team", "teams/unpark"),
  ]);
  draw(byId("muted"), [until, parked], () => !until && parked.length > 0 && ["Parked, so muted: ", some(parked.map(roleButton))]);
}

const KEY_NOTES = {
  read: "This key can only read, so there are no buttons to act with. For those, sign out and use an admin key.",
  agent: "This is an agent key. It can retry mail, and acknowledge or answer only under a name that is paged. The rest needs an admin key.",
};

function keyNote(viewer) {
  const patterns = viewer?.role_patterns ?? [];
  const matching = patterns.map((each, index) => [index > 0 && " or ", el("code", {}, theirs(each))]);
  return [patterns.length > 0 && ["This key sees only the roles that match ", matching, ", and cannot tell how the others are. "], KEY_NOTES[viewer?.scope]];
}
