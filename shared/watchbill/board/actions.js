// Acknowledging, parking, unparking and evicting. Each asks first, in one dialog.

import { byId, el, setText, theirs } from "board/dom.js";
import { HOUR, duration } from "board/words.js";

// The name last given for an acknowledgement, to offer again.
let ownName = "";

const field = (label, control) => el("label", {}, label, control);

const lasting = (hours, usual) =>
  field("For", el("select", { name: "for_seconds" }, hours.map((each) =>
    el("option", { value: each * 3600, ...(each === usual && { selected: "" }) }, duration(each * HOUR)),
  )));

// By the path of its operation: an action's verb, what it will do, and what it asks for.
const ACTIONS = {
  "alerts/ack": ({ agent }) => [
    "Acknowledge",
    "This stops the role's pages until it is well, and tells those who were paged. If the trouble outlasts it, they are paged again.",
    field("Your name", el("input", { name: "agent", value: agent ?? ownName, required: "", autocapitalize: "off" })),
    field("Note (optional)", el("input", { name: "note" })),
    lasting([1, 4, 12, 24], 4),
  ],
  park: () => ["Park", "Nobody is paged about a parked role, even if nobody holds it.", lasting([1, 2, 4, 12, 24, 72, 168], 2)],
  unpark: () => ["Unpark", "This ends the role's park now. If it is overdue, its maintainer is paged."],
  evict: ({ agent }) => [
    "Evict",
    ["This ends the lease of ", theirs(agent), " now, and stops any command that runs under it. It cannot be undone."],
  ],
};

export const actionButton = (label, path, target) =>
  el("button", { "data-action": path, "data-target": JSON.stringify(target) }, label);

const newId = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

// `onSent` runs after a failure too, since a request whose reply was lost may have been stored.
export function ask(service, button, onSent) {
  const [path, target] = [button.dataset.action, JSON.parse(button.dataset.target)];
  const [verb, effect, ...fields] = ACTIONS[path](target);
  const dialog = byId("action");
  const refusal = el("p", { class: "refusal", role: "alert" });
  const confirm = el("button", { class: path === "evict" ? "primary danger" : "primary" }, verb);
  const cancel = el("button", { type: "button" }, "Cancel");
  const form = el(
    "form",
    {},
    el("h2", { id: "action-title" }, `${verb} `, path === "evict" && [theirs(target.agent), " from "], theirs(target.role)),
    el("p", {}, effect),
    fields,
    refusal,
    el("div", { class: "buttons" }, cancel, confirm),
  );
  // The same request keeps its id, so that trying again cannot do it twice.
  const ids = {};
  cancel.addEventListener("click", () => dialog.close());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const typed = Object.fromEntries(new FormData(form));
    const body = { ...target, ...typed, for_seconds: typed.for_seconds && Number(typed.for_seconds) };
    ownName = typed.agent ?? ownName;
    confirm.disabled = true;
    setText(refusal, "");
    try {
      await service.post(path, { ...body, request_id: (ids[JSON.stringify(body)] ??= newId()) });
      if (form.isConnected) dialog.close();
    } catch (error) {
      setText(refusal, `${verb} failed: ${error.message}.`);
      // Someone who closed the dialog while waiting must still learn of the failure.
      if (form.isConnected && !dialog.open) dialog.showModal();
    }
    confirm.disabled = false;
    onSent();
  });
  dialog.replaceChildren(form);
  dialog.showModal();
}
