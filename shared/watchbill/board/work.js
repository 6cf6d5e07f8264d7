// What is being done in a role: one line for its row, and all of it for its panel.

import { actionButton } from "board/actions.js";
import { el, heading, quoted, soft, theirs } from "board/dom.js";
import { between, plural, when } from "board/words.js";

const HOLDERS_SHOWN = 2;
const STUCK = ["blocked", "limited"];

// A fact is our words, a user's text that follows them, and whether it calls for a look.
export const activityFact = ({ state, since, reason }, now, who = "") => [
  `${state} for ${between(since, now)}${reason ? ": " : ""}`,
  reason,
  STUCK.includes(state),
  who,
];

export const fact = ([words, text, odd, who]) =>
  el("span", { class: odd ? "fact odd" : "fact" }, who && [theirs(who), " "], words, text && theirs(text));

function mailWords({ waiting, taken, set_aside: aside }) {
  const counts = Object.entries({ waiting, taken: taken.length, "set aside": aside });
  return counts.filter(([, count]) => count).map(([word, count]) => `${count.toLocaleString("en")} ${word}`).join(", ");
}

// Only what a role has is said, so most rows have little or nothing here.
export function workFacts(role) {
  const { at, mail, checkpoint, questions } = role;
  const holders = (role.leases ?? []).filter((each) => each.fresh && each.granted);
  const isStuck = (lease) => Number(STUCK.includes(lease.activity.state));
  const active = holders.filter((each) => each.activity).sort((a, b) => isStuck(b) - isStuck(a));
  const letters = mail && mailWords(mail);
  return [
    role.parked && role.status !== "DORMANT" && [`parked until ${when(role.parked_until, at)}`, "", true],
    ...active.slice(0, HOLDERS_SHOWN).map((each) => activityFact(each.activity, at, holders.length > 1 ? each.agent : "")),
    questions?.length > 0 && [plural(questions.length, "open question"), "", true],
    letters && [`mail: ${letters}`, "", mail.set_aside > 0],
    checkpoint && [`checkpoint ${between(checkpoint.at, at)} ago`],
    role.next_runs?.length > 0 && [`next run ${when(role.next_runs[0], at)}`],
  ].filter(Boolean);
}

export function mailOf(role, messages, actions) {
  const counts = role.mail && mailWords(role.mail);
  if (!counts && !messages.length) return [];
  const all = role.mail ? role.mail.waiting + role.mail.taken.length + role.mail.set_aside : 0;
  return [
    heading("Mail"),
    counts && el("p", {}, `${counts}.`, all > messages.length && soft(" The oldest are shown.")),
    messages.map((each) => messageOf(each, role, actions)),
  ];
}

// Each part is a child of the panel, so that an age which changes leaves the button its focus.
function messageOf(message, { role, at }, actions) {
  const { name, state, body, attempt } = message;
  const aside = state === "set_aside";
  return [
    el(
      "div",
      { class: "message" },
      el("strong", { class: aside ? "odd" : "" }, state.replace("_", " ")),
      state === "taken" && [" by ", theirs(message.taken_by)],
      attempt > 0 && (aside ? ` after ${plural(attempt, "attempt")}` : `, attempt ${attempt}`),
      message.sender && soft(" · from ", theirs(message.sender), `, ${when(message.at, at)}`),
      quoted(body ?? message.unreadable),
      message.last_failure && el("div", { class: "soft" }, "Last failure: ", theirs(message.last_failure)),
    ),
    aside && actions.includes("inbox/retry") && actionButton("Retry", "inbox/retry", { role, name, body }),
  ];
}

export const checkpointOf = ({ checkpoint, at }, text) =>
  checkpoint && [
    heading("Latest checkpoint"),
    el("p", { class: "soft" }, "Saved by ", theirs(checkpoint.agent), ` ${between(checkpoint.at, at)} ago.`),
    text && quoted(text),
  ];
