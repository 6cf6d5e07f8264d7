// The open panel and the filter live in the address, so they survive sign-in, reload and Back.

const KEPT = ["role", "team", "filter", "incidents"];

export const fromAddress = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

// An empty value takes its name out. A `step` is one that Back undoes.
export function toAddress(changes, { step = false, state = history.state } = {}) {
  const fragment = Object.entries({ ...Object.fromEntries(KEPT.map((name) => [name, fromAddress(name)])), ...changes })
    .filter(([, value]) => value)
    .map(([name, value]) => `${name}=${encodeURIComponent(value.toWellFormed?.() ?? value)}`)
    .join("&");
  history[step ? "pushState" : "replaceState"](state, "", location.pathname + (fragment && `#${fragment}`));
}

export function takeKeyFromLink() {
  const given = fromAddress("key");
  if (given !== null) toAddress({});
  return given;
}
