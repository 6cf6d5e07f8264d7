// Refreshing the board, and saying how old its data is.

import { fromAddress, toAddress } from "board/address.js";
import { Confirmation } from "board/confirm.js";
import { Detail } from "board/detail.js";
import { byId, setText } from "board/dom.js";
import { Incidents } from "board/incidents.js";
import { Service } from "board/service.js";
import { spansOf } from "board/strips.js";
import { drawRoles, drawRoster, ranked } from "board/tables.js";
import { Timelines } from "board/timelines.js";
import { drawTrouble } from "board/trouble.js";
import { duration, searchable } from "board/words.js";

const REFRESH = 10_000;
const OLD = 3 * REFRESH;

// One key's view of its team. Each part keeps its last good value beside its last failure.
export class Board {
  parts = { roles: {}, alerting: {}, roster: {}, timelines: {} };
  detail = null;
  incidents = null;
  // Once its key is signed out, it draws and asks for nothing more.
  ended = false;
  #onAdmitted;
  #onRefused;
  #service;
  #timelines;
  #refreshing = false;
  #again = false;
  #drawing = false;
  #seeking = false;
  #timer;

  constructor(key, onAdmitted, onRefused) {
    [this.#onAdmitted, this.#onRefused] = [onAdmitted, onRefused];
    this.#service = new Service(key);
    this.#timelines = new Timelines(this.#service);
  }

  async refresh() {
    if (this.#refreshing || this.ended) return;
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
        this.followIncidents(),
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
    const { action, target } = button.dataset;
    new Confirmation(this.#service, action, JSON.parse(target), this.parts.roles.value?.[0]?.at, () => {
      // A refresh that is under way may have read the role before the change.
      this.#again = this.#refreshing;
      this.refresh();
    });
  }

  async #readViewer() {
    const viewer = await this.#service.get("board/viewer");
    this.#service.viewer = viewer;
    if (!this.ended) this.#onAdmitted(viewer);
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
      if (error.ofTheKey && !this.ended) this.#onRefused(error.message);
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
    this.#openIncidents(fromAddress("incidents") || undefined);
    this.#openRole(name);
  }

  #openIncidents(since) {
    if (since === this.incidents?.since && byId("past").open) return;
    this.incidents = since ? new Incidents(this.#service, since) : null;
    if (!since) return byId("past").close();
    byId("past-since").value = since;
    this.incidents.draw();
    if (!byId("past").open) byId("past").showModal();
    this.followIncidents();
  }

  async followIncidents() {
    if (this.#service.team) await this.incidents?.follow();
    if (!this.ended) this.incidents?.draw();
  }

  #openRole(name) {
    if (name === this.detail?.name && (!name || byId("detail").open)) return;
    document.querySelector('.action[data-phase="asking"]')?.close();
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
    const { detail } = this;
    if (!detail || !this.parts.roles.value) return;
    await detail.follow(this.role(detail.name));
    if (this.ended || detail !== this.detail) return;
    if (detail.spelling === detail.name) return this.drawSoon();
    toAddress({ role: detail.spelling });
    this.followAddress();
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
      if (!this.ended) this.#draw();
    });
  }

  #draw() {
    const focused = document.activeElement;
    const filter = searchable(byId("filter").value).split(/\s+/).filter(Boolean);
    setText(byId("team"), this.#service.team ?? "");
    byId("board").classList.toggle("busy", this.#refreshing);
    byId("board").classList.toggle("filtered", filter.length > 0);
    this.drawAge();
    drawRoles(this.parts.roles, this.#timelines, filter, this.#service.viewer);
    drawRoster(this.parts.roster, this.parts.roles.value, filter, this.#service.viewer);
    this.#drawDetail();
    // An action's button goes once it has done its job, and a keyboard then needs a place to be.
    if (!focused.isConnected) byId(byId("detail").open ? "detail-body" : "trouble").focus({ preventScroll: true });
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
    const findings = drawTrouble(roles.value, alerting.value, this.#service.viewer, Boolean(doubt));
    const flag = doubt ? "(not up to date) " : findings ? `(${findings}) ` : "";
    document.title = `${flag}${this.#service.team ?? ""} · Watchbill`;
  }

  #drawDetail() {
    if (!this.detail || this.ended) return;
    const role = this.role(this.detail.name);
    const doubt = this.staleness;
    this.detail.draw(role, role && this.#timelines.of(role), doubt && `Not up to date. ${doubt}`);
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
