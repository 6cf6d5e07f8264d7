// Signing in and out, and what each click and key does.

import { fromAddress, takeKeyFromLink, toAddress } from "board/address.js";
import { Board } from "board/board.js";
import { forgetActions } from "board/confirm.js";
import { byId, draw, setText } from "board/dom.js";
import { HOME, KEY_SHAPE } from "board/service.js";
import { explainStrip } from "board/strips.js";
import { drawLegend } from "board/tables.js";

const SIGNED_IN = "signed in";
const STORED_KEY = "watchbill-key";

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
// The key's team, once the service has named it.
let team = null;

// This team may have a role of the same name, which must not pass for the one that was meant.
function leftForAnotherTeam() {
  const meant = fromAddress("team");
  const other = Boolean(meant && team) && meant.normalize().toUpperCase() !== team.normalize().toUpperCase();
  if (other) signOut(`this link is for team ${meant}, and the key is for team ${team}`);
  return other;
}

// Only the key is sent, since the rest of what was pasted could be some other secret.
function signIn(text) {
  const key = text.match(KEY_SHAPE)?.[0];
  if (!key) {
    signOut("that is not a Watchbill key, which starts with wb_ and has 80 characters");
    return;
  }
  forget();
  const admitted = (viewer) => {
    team = viewer.team;
    if (leftForAnotherTeam()) return;
    // This outlives a reload, so that the page can then say why it asks for the key again.
    toAddress({}, { state: SIGNED_IN });
    // A browser may write a tab's storage to disk, which is no place for a stronger key.
    if (viewer.scope === "read") remember(key);
  };
  board = new Board(key, admitted, signOut);
  byId("sign-in").hidden = true;
  byId("board").hidden = false;
  board.refresh();
  board.followAddress();
  board.drawSoon();
}

// Nothing of the team stays in the page.
function forget() {
  if (board) board.ended = true;
  board = team = null;
  remember(null);
  forgetActions();
  toAddress({}, { state: null });
  byId("reloaded").hidden = true;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const dialog of document.querySelectorAll(".action")) dialog.remove();
  byId("filter").value = byId("key").value = "";
  for (const list of document.querySelectorAll("tbody, .findings, #incidents, #detail-now, #detail-past")) list.replaceChildren();
  for (const node of document.querySelectorAll("#detail-title, section .empty, [data-drawn]")) draw(node, "nothing", () => []);
  setText(byId("team"), "");
  document.title = "Watchbill";
}

function signOut(cause) {
  forget();
  byId("board").hidden = true;
  setText(byId("refusal"), cause ? `Not signed in: ${cause}.` : "");
  byId("sign-in").hidden = false;
  byId("key").focus();
}

// An alert's link leads to that incident's own page, where its reader can act with no key.
function followAlertLink() {
  const token = fromAddress("alert");
  if (token) location.replace(`${HOME}/ack?${new URLSearchParams({ token })}`);
}

function go(changes) {
  toAddress(changes, { step: true });
  board.followAddress();
}

const on = (id, type, listener) => byId(id).addEventListener(type, listener);

on("sign-in", "submit", (event) => {
  event.preventDefault();
  signIn(byId("key").value);
});
on("sign-out", "click", () => {
  toAddress({ role: null, team: null, filter: null, incidents: null });
  signOut("");
});
on("refresh", "click", () => board.refresh());
on("filter", "input", () => {
  board.seek();
  toAddress({ filter: byId("filter").value });
});
on("show-past", "click", () => go({ incidents: "7d" }));
on("past-since", "change", () => {
  toAddress({ incidents: byId("past-since").value });
  board.followAddress();
});
on("more-incidents", "click", () => {
  board.incidents.showMore();
  board.incidents.draw();
});
for (const button of document.querySelectorAll("[data-jump]")) {
  button.addEventListener("click", () => {
    byId(button.dataset.jump).scrollIntoView();
    byId(button.dataset.jump).focus({ preventScroll: true });
  });
}
for (const toggle of document.querySelectorAll(".more")) {
  toggle.addEventListener("click", () => {
    toggle.ariaExpanded = toggle.ariaExpanded !== "true";
    board.drawAge();
  });
}
// The second click of a double click lands on whatever the first one opened or uncovered.
let firstClicked;
const dropStrayClick = (event) => {
  const dialog = event.target.closest("dialog");
  if (event.detail < 2) firstClicked = dialog;
  else if (dialog !== firstClicked || dialog?.matches(".action:not([data-phase=asking])")) {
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
  if (name || (row && getSelection().isCollapsed)) go({ role: name ?? row.dataset.key });
});
on("board", "pointermove", (event) => {
  const holder = event.target.closest("tbody .strip, #detail .strip")?.parentNode;
  const role = holder && board.role(holder.closest("tr")?.dataset.key ?? board.detail?.name);
  if (role) holder.title = explainStrip(event, board.spans(role), Date.parse(role.at));
});
on("board", "pointerout", (event) => event.target.closest(".strip")?.parentNode.removeAttribute("title"));
for (const [id, name, part] of [["detail", "role", "detail"], ["past", "incidents", "incidents"]]) {
  const panel = byId(id);
  panel.querySelector(".close").addEventListener("click", () => panel.close());
  // A selection that is dragged out of the panel also ends in a click on the backdrop.
  let pressed, released;
  on(id, "pointerdown", (event) => (pressed = event.target));
  on(id, "pointerup", (event) => (released = event.target));
  on(id, "click", (event) => [pressed, released, event.target].every((each) => each === panel) && panel.close());
  // The event is queued, so the panel may be open again by now.
  on(id, "close", () => board?.[part] && !panel.open && go({ [name]: null }));
}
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
  else if (!leftForAnotherTeam()) board?.followAddress();
  if (board) toAddress({}, { state: SIGNED_IN });
  else followAlertLink();
});
addEventListener("online", () => board?.refresh());
document.addEventListener("visibilitychange", () => document.hidden || board?.refresh());
setInterval(() => board?.drawAge(), 1000);

// A stored key can only read, so it is no reason to stay.
if (fromAddress("key") === null) followAlertLink();
drawLegend();
const firstKey = takeKeyFromLink() ?? withStorage((stored) => stored.getItem(STORED_KEY));
const wasSignedIn = history.state === SIGNED_IN;
if (firstKey === null) signOut("");
else signIn(firstKey);
byId("reloaded").hidden = !(wasSignedIn && firstKey === null);
