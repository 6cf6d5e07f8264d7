// What the board can do. Each action is given the state that it was chosen on, and sends that
// state's `seen`, so that the service refuses it if the state has changed.

import { MOST_ALERTS } from "board/constants.js";
import { el, listed, quoted, soft, theirs } from "board/dom.js";
import { HOUR, duration, plural, when } from "board/words.js";

const field = (label, control) => el("label", {}, label, control);
const say = (...parts) => el("p", {}, parts);

const nameField = (agent) => field("Your name", el("input", { name: "agent", value: agent ?? "", required: "", autocapitalize: "off" }));

const lasting = (hours, usual) =>
  field("For", el("select", { name: "for_seconds" }, hours.map((each) =>
    el("option", { value: each * 3600, ...(each === usual && { selected: "" }) }, duration(each * HOUR)),
  )));

const ackFields = (agent) => [nameField(agent), field("Note (optional)", el("input", { name: "note" })), lasting([1, 4, 12, 24], 4)];
const parkField = () => lasting([1, 2, 4, 12, 24, 72, 168], 2);

// No option is chosen to begin with, so a stray tap or Enter approves nothing.
const answerField = (options) =>
  options.length
    ? el("fieldset", {}, el("legend", {}, "Your answer"), options.map((value) =>
        el("label", {}, el("input", { type: "radio", name: "text", value, required: "" }), theirs(value)),
      ))
    : field("Your answer", el("textarea", { name: "text", rows: 3, required: "" }));

// A large team takes several requests.
async function wholeTeam(post, fields) {
  let reply = {};
  do reply = await post({ ...fields, cursor: reply.cursor });
  while (reply.cursor);
}

async function eachAlert(post, { alerts, ...fields }) {
  const refused = [];
  for (let first = 0; first < alerts.length; first += MOST_ALERTS) {
    refused.push(...(await post({ ...fields, alerts: alerts.slice(first, first + MOST_ALERTS) })).refused);
  }
  if (!refused.length) return null;
  return [
    say(`Acknowledged ${alerts.length - refused.length} of ${alerts.length}. These were left as they are:`),
    el("ul", {}, refused.map(({ role, detail }) => el("li", {}, el("strong", {}, theirs(role)), ": ", theirs(detail)))),
  ];
}

// By the path of its operation. `fields` go with what is typed into `body`. An action with its own
// `send` may return the part that was left undone.
export const ACTIONS = {
  "alerts/ack": ({ role, seen, agent, kind, by }) => ({
    verb: "Acknowledge",
    title: ["Acknowledge ", theirs(role)],
    body: [
      say(`Its alert is “${kind}”. `, by ? ["This replaces the acknowledgement of ", theirs(by), "."] : "Nobody has taken it."),
      say("This stops the role's pages until it is well, and tells those who were paged. If the trouble outlasts it, they are paged again."),
      ackFields(agent),
    ],
    fields: { role, seen },
    done: ["Acknowledged ", theirs(role), "."],
  }),
  "alerts/ack-many": ({ alerts, agent }) => ({
    verb: "Acknowledge",
    title: `Acknowledge ${plural(alerts.length, "role")}`,
    body: [
      el("p", { class: "names", tabindex: 0 }, listed(alerts.map(({ role }) => theirs(role)))),
      say("This stops the pages of these roles, and of no other, and tells those who were paged."),
      ackFields(agent),
    ],
    fields: { alerts },
    send: eachAlert,
    done: `Acknowledged ${plural(alerts.length, "role")}.`,
  }),
  "alerts/unack": ({ role, seen, agent, by }) => ({
    verb: "Take back",
    title: ["Take back the acknowledgement of ", theirs(role)],
    body: [say(theirs(by), " acknowledged it. Without that, its maintainer is paged again at the next sweep."), nameField(agent)],
    fields: { role, seen },
    done: ["The alert of ", theirs(role), " is open again."],
  }),
  answer: ({ role, question, agent }) => ({
    verb: "Send the answer",
    title: ["Answer ", theirs(role)],
    body: [
      say(soft(theirs(question.agent), " asked:")),
      quoted(question.text),
      answerField(question.options),
      nameField(agent),
      say(soft("The first answer stands, and cannot be changed.")),
    ],
    fields: { role, question: question.id },
    done: ["Answered ", theirs(role), "."],
  }),
  "inbox/retry": ({ role, name, body }) => ({
    verb: "Retry",
    title: ["Retry a message to ", theirs(role)],
    body: [quoted(body ?? name), say("It is set aside. This puts it back in its old place, with a new set of attempts.")],
    fields: { role, name, if_set_aside: true },
    done: "The message is waiting again.",
  }),
  park: ({ role, seen }) => ({
    verb: "Park",
    title: ["Park ", theirs(role)],
    body: [say("Nobody is paged about a parked role, even if nobody holds it."), parkField()],
    fields: { role, seen },
    done: ["Parked ", theirs(role), "."],
  }),
  unpark: ({ role, seen, until }, now) => ({
    verb: "Unpark",
    title: ["Unpark ", theirs(role)],
    body: say(`It is parked until ${when(until, now)}. This ends that now. If it is overdue, its maintainer is paged.`),
    fields: { role, seen },
    done: ["Unparked ", theirs(role), "."],
  }),
  "teams/park": ({ seen }) => ({
    verb: "Park the team",
    title: "Park the whole team",
    body: [say("Until the park ends, nobody is paged about a role that is vacant, late or failing. Questions still page."), parkField()],
    fields: { seen },
    send: wholeTeam,
    done: "Parked the team.",
  }),
  "teams/unpark": ({ seen, until }, now) => ({
    verb: "Unpark the team",
    title: "Unpark the whole team",
    body: say(`It is parked until ${when(until, now)}. This ends that now, and overdue roles page. A role's own park goes on.`),
    fields: { seen },
    send: wholeTeam,
    done: "Unparked the team.",
  }),
  evict: ({ role, agent, seen, since }, now) => ({
    verb: "Evict",
    danger: true,
    title: ["Evict ", theirs(agent), " from ", theirs(role)],
    body: say("This ends the lease that ", theirs(agent), ` has had since ${when(since, now)}, and stops any command that runs under it. It cannot be undone.`),
    fields: { role, agent, seen },
    done: ["Evicted ", theirs(agent), "."],
  }),
};

export const actionButton = (label, path, target) =>
  el("button", { "data-action": path, "data-target": JSON.stringify(target) }, label);

export function ackButtons(role, paging) {
  if (!paging?.may_ack) return [];
  const { seen, kind, ack_as: agent, acknowledged_by: by } = paging;
  const target = { role, seen, kind, agent, by };
  return by
    ? [actionButton("Acknowledge again", "alerts/ack", target), actionButton("Take back", "alerts/unack", target)]
    : [actionButton("Acknowledge", "alerts/ack", target)];
}

export const answerButton = (question) =>
  !question.refusal && actionButton("Answer", "answer", { role: question.role, question, agent: question.answer_as });
