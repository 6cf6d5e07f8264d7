// Signing in, refreshing, and saying how old the data is.

import { ask } from "board/actions.js";
import { fromAddress, takeKeyFromLink, toAddress } from "board/address.js";
import { Detail } from "board/detail.js";
import { byId, draw, setText } from "board/dom.js";
import { KEY_SHAPE, Refused, Service } from "board/service.js";
import { explainStrip, spansOf } from "board/strips.js";
import { drawLegend, drawRoles, drawRoster, ranked } from "board/tables.js";
import { Timelines } from "board/timelines.js";
import { drawTrouble } from "board/trouble.js";
import { duration, searchable } from "board/words.js";

const REFRESH = 10_000;
const OLD = 3 * REFRESH;
const SIGNED_IN = "signed in";
const STORED_KEY = "watchbill-key";

// One key's view of its team. Each part keeps its last good value beside its last failure.
class Board {
  parts = { roles: {}, alerting: {}, roster: {}, timelines: {} };
  detail = null;
  #key;
  #service;
  #timelines;
  #refreshing = false;
  #again = false;
  #drawing = false;
  #seeking = false;
  #timer;

  constructor(key) {
    this.#key = key;
    this.#service = new Service(key);
    this.#timelines = new Timelines(this.#service);
  }

  async refresh() {
    if (this.#refreshing || board !== this) return;
    this.#refreshing = true;
    byId("board").classList.add("busy");
    clearTimeout(this.#timer);
    const service = this.#service;
    const roles = async () => ranked(await service.all("board/roles"), (role) => role.rank, "role");
    if (service.team || (await this.#read("roles", () => this.#readViewer()))) {
      await Promise.all([
        this.#read("roles", roles).then((read) => read && this.#follow()),
        this.#read("alerting", () => service.alerting()),
        this.#read("roster", () => service.all("presence")),
      ]);
    }
    this.#refreshing = false;
    if (this.#again) {
      this.#again = false;
      return this.refresh();
    }
    this.drawSoon();
    // A hidden tab asks for nothing until it is looked at again.
    this.#timer = setTimeout(() => document.hidden || this.refresh(), REFRESH);
  }

  act(button) {
    ask(this.#service, button, () => {
      // A refresh that is under way may have read the role before the change.
      this.#again = this.#refreshing;
      this.refresh();
    });
  }

  async #readViewer() {
    const viewer = await this.#service.get("board/viewer");
    this.#service.viewer = viewer;
    if (board !== this) return;
    // This outlives a reload, so that the page can then say why it asks for the key again.
    toAddress({}, { state: SIGNED_IN });
    // A browser may write a tab's storage to disk, which is no place for a stronger key.
    if (viewer.scope === "read") remember(this.#key);
  }

  #follow() {
    const follow = () => this.#timelines.follow(this.parts.roles.value, () => this.drawSoon());
    return Promise.all([this.#read("timelines", follow), this.followDetail()]);
  }

  async #read(name, read) {
    const asked = stopwatch();
    try {
      const value = await read();
      this.parts[name] = { value, age: value && asked };
    } catch (error) {
      if (error instanceof Refused && board === this) signOut(error.message);
      this.parts[name] = { ...this.parts[name], error: error.message };
    }
    this.drawSoon();
    return !this.parts[name].error;
  }

  role(name) {
    return this.parts.roles.value?.find((role) => role.role === name);
  }

  followAddress() {
    const [name, filter] = [fromAddress("role") || undefined, fromAddress("filter") ?? ""];
    if (byId("filter").value !== filter) {
      byId("filter").value = filter;
      this.seek();
    }
    if (name === this.detail?.name && byId("detail").open) return;
    byId("action").close();
    this.detail = name ? new Detail(this.#service, name) : null;
    if (!name) return byId("detail").close();
    this.#drawDetail();
    if (!byId("detail").open) byId("detail").showModal();
    byId("detail-body").scrollTop = 0;
    this.followDetail();
  }

  // Draws the filter's matches, and scrolls to them.
  seek() {
    this.#seeking = true;
    this.drawSoon();
  }

  async followDetail() {
    await this.detail?.follow(this.role(this.detail.name));
    this.#drawDetail();
  }

  spans(role) {
    return spansOf(this.#timelines.of(role), Date.parse(role.at));
  }

  // Why the page may be wrong, or null if it is current.
  get staleness() {
    const parts = Object.values(this.parts);
    const age = Math.max(0, ...parts.map((part) => part.age?.() ?? 0));
    const error = parts.find((part) => part.error)?.error;
    if (!error && age <= OLD) return null;
    const shown = this.parts.roles.value && `What you see is up to ${duration(age)} old.`;
    const cause = error ? `The last read failed: ${error}. Trying again.` : "Reading again.";
    return [shown, cause].filter(Boolean).join(" ");
  }

  drawSoon() {
    if (this.#drawing) return;
    this.#drawing = true;
    setTimeout(() => {
      this.#drawing = false;
      if (board === this) this.#draw();
    });
  }

  #draw() {
    const filter = searchable(byId("filter").value).split(/\s+/).filter(Boolean);
    setText(byId("team"), this.#service.team ?? "");
    byId("board").classList.toggle("busy", this.#refreshing);
    byId("board").classList.toggle("filtered", filter.length > 0);
    this.drawAge();
    drawRoles(this.parts.roles, this.#timelines, filter, this.#service.viewer);
    drawRoster(this.parts.roster, this.parts.roles.value, filter, this.#service.viewer);
    this.#drawDetail();
    if (this.#seeking && this.parts.roles.value && this.parts.roster.value) {
      this.#seeking = false;
      if (filter.length) showMatches();
    }
  }

  drawAge() {
    const { roles, alerting } = this.parts;
    const doubt = this.staleness;
    byId("old").hidden = !doubt;
    byId("board").classList.toggle("doubted", Boolean(doubt));
    setText(byId("old-verdict"), doubt ? "Not up to date." : "");
    setText(byId("old-cause"), doubt ?? "");
    setText(byId("updated"), roles.age ? `Updated ${duration(roles.age())} ago` : "");
    const findings = drawTrouble(roles.value, alerting.value, Boolean(doubt));
    const flag = doubt ? "(not up to date) " : findings ? `(${findings}) ` : "";
    document.title = `${flag}${this.#service.team ?? ""} · Watchbill`;
  }

  #drawDetail() {
    if (!this.detail || board !== this) return;
    const role = this.role(this.detail.name);
    const doubt = this.staleness;
    const read = Boolean(this.parts.roles.value);
    this.detail.draw(role, read, role && this.#timelines.of(role), doubt && `Not up to date. ${doubt}`);
  }
}

function showMatches() {
  const first = document.querySelector("tbody tr") ?? byId("roles");
  const { top, bottom } = first.getBoundingClientRect();
  // A phone's keyboard covers the lower half.
  if (top < document.querySelector("header").offsetHeight || bottom > innerHeight / 2) first.closest("section").scrollIntoView();
}

// The steady clock stops while a laptop sleeps, and the wall clock can be set back.
function stopwatch() {
  const [wall, steady] = [Date.now(), performance.now()];
  return () => Math.max(Date.now() - wall, performance.now() - steady);
}

// A browser that blocks site data throws here. The key then lasts until the page is reloaded.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

function remember(key) {
  withStorage((stored) => (key ? stored.setItem(STORED_KEY, key) : stored.removeItem(STORED_KEY)));
}

let board = null;

// Only the key is sent, since the rest of what was pasted could be some other secret.
function signIn(text) {
  const key = text.match(KEY_SHAPE)?.[0];
  if (!key) {
    signOut("that is not a Watchbill key, which starts with wb_ and has 80 characters");
    return;
  }
  forget();
  board = new Board(key);
  byId("sign-in").hidden = true;
  byId("board").hidden = false;
  board.refresh();
  board.followAddress();
  board.drawSoon();
}

// Nothing of the team stays in the page.
function forget() {
  board = null;
  remember(null);
  toAddress({}, { state: null });
  byId("reloaded").hidden = true;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  byId("filter").value = byId("key").value = "";
  for (const list of document.querySelectorAll("tbody, #findings, #action, #detail-now, #detail-past")) list.replaceChildren();
  for (const node of document.querySelectorAll("#detail-title, section .empty")) draw(node, null, () => []);
  setText(byId("team"), "");
  document.title = "Watchbill";
}

function signOut(cause) {
  followAlertLink();
  forget();
  byId("board").hidden = true;
  setText(byId("refusal"), cause ? `Not signed in: ${cause}.` : "");
  byId("sign-in").hidden = false;
  byId("key").focus();
}

// With no key, an alert's link leads to that incident's own page.
function followAlertLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("alert");
  if (token) location.replace(`ack?${new URLSearchParams({ token })}`);
}

function openRole(role) {
  toAddress({ role }, { step: true });
  board.followAddress();
}

const on = (id, type, listener) => byId(id).addEventListener(type, listener);

on("sign-in", "submit", (event) => {
  event.preventDefault();
  signIn(byId("key").value);
});
on("sign-out", "click", () => {
  toAddress({ role: null, filter: null });
  signOut("");
});
on("refresh", "click", () => board.refresh());
on("filter", "input", () => {
  board.seek();
  toAddress({ filter: byId("filter").value });
});
on("to-roster", "click", () => byId("roster").scrollIntoView());
on("all-findings", "click", () => {
  byId("all-findings").ariaExpanded = byId("all-findings").ariaExpanded !== "true";
  board.drawAge();
});
// The second click of a double click lands on whatever the first one opened or uncovered.
let firstClicked;
const dropStrayClick = (event) => {
  const dialog = event.target.closest("dialog");
  if (event.detail < 2) firstClicked = dialog;
  else if (dialog !== firstClicked) {
    event.preventDefault();
    event.stopPropagation();
  }
};
byId("board").addEventListener("click", dropStrayClick, { capture: true });
on("board", "click", (event) => {
  const action = event.target.closest("[data-action]");
  if (action) return board.act(action);
  const name = event.target.closest("[data-role]")?.dataset.role;
  const row = event.target.closest("#roles tbody tr");
  // The whole row is a target, unless the click ended a selection of its text.
  if (name || (row && getSelection().isCollapsed)) openRole(name ?? row.dataset.key);
});
on("board", "pointermove", (event) => {
  const holder = event.target.closest("tbody .strip, #detail .strip")?.parentNode;
  const role = holder && board.role(holder.closest("tr")?.dataset.key ?? board.detail?.name);
  if (role) holder.title = explainStrip(event, board.spans(role), Date.parse(role.at));
});
on("close-detail", "click", () => byId("detail").close());
// A selection that is dragged out of the panel also ends in a click on the backdrop.
let pressed, released;
on("detail", "pointerdown", (event) => (pressed = event.target));
on("detail", "pointerup", (event) => (released = event.target));
on("detail", "click", (event) => {
  if ([pressed, released, event.target].every((each) => each === byId("detail"))) byId("detail").close();
});
on("detail", "close", () => {
  // The event is queued, so another role may be open by now.
  if (board?.detail && !byId("detail").open) openRole(null);
});
on("more-events", "click", () => {
  board.detail.showMore();
  byId("detail-body").focus({ preventScroll: true });
  board.followDetail();
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || !board || document.querySelector("dialog[open]") || event.target.matches("input")) return;
  event.preventDefault();
  byId("filter").focus();
});
addEventListener("hashchange", () => {
  const given = takeKeyFromLink();
  if (given !== null) signIn(given);
  else board?.followAddress();
  if (board) toAddress({}, { state: SIGNED_IN });
  else followAlertLink();
});
addEventListener("online", () => board?.refresh());
document.addEventListener("visibilitychange", () => document.hidden || board?.refresh());
setInterval(() => board?.drawAge(), 1000);

drawLegend();
const firstKey = takeKeyFromLink() ?? withStorage((stored) => stored.getItem(STORED_KEY));
const wasSignedIn = history.state === SIGNED_IN;
if (firstKey === null) signOut("");
else signIn(firstKey);
byId("reloaded").hidden = !(wasSignedIn && firstKey === null);
