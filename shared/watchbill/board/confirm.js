// The dialog that asks before an action, sends it, and says only what is known of its outcome.

import { ACTIONS } from "board/actions.js";
import { byId, el, fill, setText, theirs } from "board/dom.js";
import { Problem } from "board/service.js";
import { localTimes, sentence } from "board/words.js";

// How long to wait before each further try, in seconds.
const PAUSES = [1, 2, 4, 8];
const DONE_SHOWN = 6000;
const UNKNOWN = "so it may or may not have been done.";

// Each phase's two buttons. Only while nothing has been sent is there anything to cancel.
const PHASES = {
  asking: { leave: "Cancel", go: (verb) => verb },
  sending: { leave: "Close" },
  pausing: { leave: "Stop trying" },
  unknown: { leave: "Close", go: () => "Try again" },
  over: { leave: "Close" },
};

// The name last typed, to offer again.
let ownName = null;
let doneTimer;

export function forgetActions() {
  ownName = null;
  byId("done").replaceChildren();
}

function announce(words) {
  clearTimeout(doneTimer);
  byId("done").replaceChildren(el("p", {}, words));
  // Showing it again lifts it above a panel that has opened since.
  byId("done").togglePopover?.(false);
  byId("done").togglePopover?.(true);
  doneTimer = setTimeout(() => byId("done").replaceChildren(), DONE_SHOWN);
}

// Each has a dialog of its own, so that one which was closed in flight can come back.
export class Confirmation {
  #service;
  #path;
  #action;
  #now;
  #onSent;
  // Every try has this id and the same fields, so the service acts once at most.
  #id = crypto.getRandomValues(new BigUint64Array(2)).join("-");
  #fields;
  #phase;
  // Set once some request of this action may have been stored.
  #mayBeDone = false;
  #timer;
  #inputs;
  #dialog;
  #outcome = el("div", { class: "outcome", role: "alert" });
  #leave = el("button", { type: "button" });
  #go = el("button", { class: "primary" });

  // `now` is the service's time. `onSent` runs after each try, whatever came of it.
  constructor(service, path, target, now, onSent) {
    const agent = target.agent ?? ownName ?? service.viewer.name;
    const { title, body, danger } = (this.#action = ACTIONS[path]({ ...target, agent }, now));
    [this.#service, this.#path, this.#now, this.#onSent] = [service, path, now, onSent];
    this.#inputs = el("fieldset", {}, body);
    this.#go.classList.toggle("danger", Boolean(danger));
    const heading = el("h2", {}, title);
    const form = el("form", {}, heading, this.#inputs, this.#outcome, el("div", { class: "buttons" }, this.#leave, this.#go));
    this.#dialog = el("dialog", { class: "action", "aria-label": heading.textContent }, form);
    this.#leave.addEventListener("click", () => this.#dialog.close());
    this.#dialog.addEventListener("close", () => this.#closed());
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.#phase === "asking") this.#read(form);
      if (PHASES[this.#phase].go) this.#send(PAUSES);
    });
    byId("board").append(this.#dialog);
    this.#enter("asking");
  }

  #read(form) {
    const typed = Object.fromEntries(new FormData(form));
    ownName = typed.agent ?? ownName;
    const seconds = typed.for_seconds && Number(typed.for_seconds);
    this.#fields = { ...this.#action.fields, ...typed, for_seconds: seconds, request_id: this.#id };
  }

  async #send(pauses) {
    const { send = async (post, fields) => void (await post(fields)), done } = this.#action;
    this.#enter("sending", "Sent, and waiting for the reply. Closing this does not cancel it.");
    try {
      const undone = await send((fields) => this.#post(fields), this.#fields);
      if (undone) this.#enter("over", undone);
      else if (!this.#dialog.open) this.#enter("over", ["It had already been sent, and was done. ", done]);
      else {
        this.#phase = "over";
        this.#dialog.close();
        announce(done);
      }
    } catch (error) {
      this.#failed(error, pauses);
    }
    this.#onSent();
  }

  async #post(fields) {
    const reply = await this.#service.post(this.#path, fields);
    this.#mayBeDone = true;
    return reply;
  }

  #failed(error, [pause, ...rest]) {
    const cause = theirs(localTimes(sentence(error.message), this.#now));
    // Only a refusal about the state comes after the service has looked for an earlier try's receipt.
    if (error instanceof Problem && (this.#mayBeDone ? [404, 409].includes(error.status) : error.status < 500)) {
      if (error.status === 400) this.#enter("asking", cause);
      else this.#enter("over", [!/^nothing was done/.test(error.message) && "Nothing was done. ", cause]);
      return;
    }
    this.#mayBeDone = true;
    if (pause && this.#dialog.open) {
      this.#enter("pausing", `No reply came, ${UNKNOWN} Trying again, which cannot do it twice.`);
      this.#timer = setTimeout(() => this.#dialog.open && this.#send(rest), pause * 1000);
    } else this.#enter("unknown", [`No reply confirmed it, ${UNKNOWN} `, cause, " Trying again cannot do it twice."]);
  }

  #enter(phase, words) {
    const { leave, go } = PHASES[(this.#phase = phase)];
    this.#dialog.dataset.phase = phase;
    this.#inputs.disabled = phase !== "asking";
    this.#go.disabled = !go;
    setText(this.#go, go?.(this.#action.verb) ?? this.#action.verb);
    setText(this.#leave, leave);
    this.#outcome.replaceChildren();
    fill(this.#outcome, {}, [words]);
    // Signing out takes the dialog off the page.
    if (!this.#dialog.open && this.#dialog.isConnected) this.#dialog.showModal();
    if (phase !== "asking") this.#leave.focus();
  }

  #closed() {
    clearTimeout(this.#timer);
    if (this.#phase !== "sending" && !this.#dialog.open) this.#dialog.remove();
  }
}
