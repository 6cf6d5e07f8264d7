// Past incidents: who was paged, who took each, and how long it lasted.

import { byId, draw, el, keep, listed, setText, soft, theirs } from "board/dom.js";
import { roleButton } from "board/tables.js";
import { duration, localTimes, plural, when } from "board/words.js";

const STEP = 50;

const seconds = (count) => duration(count * 1000);

function median(values) {
  const sorted = values.filter((each) => each !== null).sort((a, b) => a - b);
  return sorted.length ? seconds((sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2) : null;
}

export class Incidents {
  #service;
  #shown = STEP;
  #rows;
  #error;
  since;

  constructor(service, since) {
    this.#service = service;
    this.since = since;
  }

  showMore() {
    this.#shown += STEP;
  }

  async follow() {
    try {
      // One that ends during the read comes twice, and the later row is the true one.
      const rows = new Map((await this.#service.all("alerts", { since: this.since })).map((each) => [each.id, each]));
      [this.#rows, this.#error] = [[...rows.values()].sort((a, b) => Date.parse(b.since) - Date.parse(a.since)), null];
    } catch (error) {
      this.#error = error.message;
    }
  }

  draw() {
    const rows = this.#rows ?? [];
    setText(byId("past-summary"), this.#error ? `The incidents could not be read: ${this.#error}.` : this.#summary());
    byId("past-summary").className = this.#error ? "warning" : "";
    byId("more-incidents").hidden = rows.length <= this.#shown;
    keep(
      byId("incidents"),
      rows.slice(0, this.#shown),
      (each) => each.id,
      (each) => el("li", {}, el("div", {}, roleButton(each.role), ` ${each.kind}`, soft(` from ${when(each.since, each.at)}`)), el("dl")),
      (item, each) => draw(item.lastChild, { ...each, at: null, next_at: null }, () => storyOf(each)),
    );
  }

  #summary() {
    if (!this.#rows) return "Reading…";
    const limit = this.#service.viewer.role_patterns.length ? " in the roles that this key sees" : "";
    const trouble = this.#rows.filter((each) => !each.question);
    const asked = this.#rows.length - trouble.length;
    const medians = ["acknowledge", "recover"].map((verb) => [verb, median(trouble.map((each) => each[`seconds_to_${verb}`]))]);
    return [
      `${trouble.length ? plural(trouble.length, "incident") : "No incidents"}${asked ? ` and ${plural(asked, "question")}` : ""}${limit}.`,
      ...medians.filter(([, time]) => time).map(([verb, time]) => `Median time to ${verb}: ${time}.`),
    ].join(" ");
  }
}

function storyOf(incident) {
  const { at, first_ack: ack, page_log: log, seconds_to_acknowledge: toAck, seconds_to_recover: toRecover } = incident;
  const pages = log.map((page) => el("div", {}, soft(`${when(page.at, at)} `), listed(page.to.map(theirs))));
  if (incident.pages > log.length) pages.splice(-1, 0, el("div", { class: "soft" }, `and ${incident.pages - log.length} more`));
  const lines = {
    Paged: pages.length ? pages : "nobody",
    "Taken by": !incident.question && (ack ? [theirs(ack.by), toAck !== null && ` after ${seconds(toAck)}`, ack.note && soft(": ", theirs(ack.note))] : "nobody"),
    Ended: incident.ended_at
      ? [`${when(incident.ended_at, at)}, after ${seconds(toRecover)}`, incident.outcome && el("div", { class: "soft" }, "It ", theirs(localTimes(incident.outcome, at)))]
      : el("strong", { class: "odd" }, "not yet"),
  };
  return Object.entries(lines).map(([name, value]) => value && [el("dt", {}, name), el("dd", {}, value)]);
}
