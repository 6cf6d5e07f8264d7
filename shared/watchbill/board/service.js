// Calling the service that sent this page, and its other functions. The key goes nowhere else.

import { FUNCTION_OF } from "board/constants.js";
import { MINUTE } from "board/words.js";

export const KEY_SHAPE = /wb_[0-9a-f]{12}_[0-9a-f]{64}/;
const TIMEOUT = 20_000;
// A proxy may serve the page under a path, with or without a slash at its end.
export const HOME = location.origin + location.pathname.replace(/\/+$/, "");

// An error that the service itself gave, and not a reply that was lost on the way.
export class Problem extends Error {
  constructor(status, { code, detail }) {
    super(detail ?? `the service answered ${status}`);
    Object.assign(this, { status, code });
  }

  get ofTheKey() {
    return ["key_refused", "forbidden"].includes(this.code);
  }
}

export class Service {
  #key;
  #secrets;
  #endpoints;
  // What the service says of the key.
  viewer = null;

  constructor(key) {
    this.#key = key;
  }

  get team() {
    return this.viewer?.team;
  }

  async post(path, fields) {
    const body = JSON.stringify({ team: this.team, ...fields });
    return (await this.#fetch(`${await this.#urlOf(FUNCTION_OF[path])}/v1/${path}`, { method: "POST", body })).body;
  }

  // Behind a proxy the service may not know its own address, so the page's own is used.
  async #urlOf(name) {
    const urls = (this.#endpoints ??= await this.get("endpoints"));
    return urls[name] === urls.status ? HOME : urls[name];
  }

  async get(path, query = {}) {
    return (await this.#exchange(path, query)).body;
  }

  // On a stack only the sweep function may read the sinks' secrets. It is asked once a minute.
  async alerting() {
    const alerting = await this.get("board/alerting");
    if (!alerting.secrets_unchecked) return alerting;
    if (!(Math.abs(Date.now() - this.#secrets?.at) < MINUTE)) {
      const { body } = await this.#exchange("board/secrets", {}, await this.#urlOf("sweep"));
      this.#secrets = { at: Date.now(), trouble: body.trouble };
    }
    return { ...alerting, trouble: [...this.#secrets.trouble, ...alerting.trouble] };
  }

  async *pages(path, query = {}) {
    let cursor = null;
    do {
      const page = await this.#exchange(path, { ...query, cursor });
      yield page.body;
      cursor = page.cursor;
    } while (cursor);
  }

  async all(path, query) {
    const pages = [];
    for await (const rows of this.pages(path, query)) pages.push(rows);
    return pages.flat();
  }

  async #exchange(path, query, base = HOME) {
    const fields = Object.entries({ team: this.team, ...query }).flatMap(([name, values]) =>
      [values ?? []].flat().map((value) => `${name}=${encodeURIComponent(value)}`),
    );
    return this.#fetch(`${base}/v1/${path}?${fields.join("&")}`);
  }

  async #fetch(url, options = {}) {
    let response, text;
    try {
      response = await fetch(url, {
        ...options,
        headers: { authorization: `Bearer ${this.#key}`, ...(options.body && { "content-type": "application/json" }) },
        redirect: "error",
        signal: AbortSignal.timeout(TIMEOUT),
      });
      text = await response.text();
    } catch {
      throw new Error("the service cannot be reached");
    }
    if (!/^application\/(problem\+)?json/.test(response.headers.get("content-type"))) {
      throw new Error(`the service answered ${response.status}, and not as Watchbill`);
    }
    const body = JSON.parse(text);
    if (!response.ok) throw new Problem(response.status, body);
    return { body, cursor: response.headers.get("link")?.match(/[?&]cursor=([\w-]+)/)?.[1] };
  }
}
