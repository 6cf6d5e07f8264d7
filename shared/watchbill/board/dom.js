// Building the page. A string only ever becomes a text node or an attribute's value.

export const byId = (id) => document.getElementById(id);

export function fill(node, attributes, children) {
  for (const name in attributes) node.setAttribute(name, attributes[name]);
  for (const child of children) {
    if (Array.isArray(child)) fill(node, {}, child);
    else if (child || child === 0) node.append(child);
  }
  return node;
}

export const el = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// A user's text, kept from reordering the words around it.
export const theirs = (text) => el("bdi", {}, text);

// A longer text of a user's, with its line breaks.
export const quoted = (text) => el("blockquote", { dir: "auto" }, text.trim());

export const heading = (text) => el("h3", {}, text);

export const soft = (...children) => el("span", { class: "soft" }, children);

export const listed = (nodes) => nodes.map((node, index) => [index > 0 && ", ", node]);

// A screen reader announces a live region whenever it is set, even to the same words.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const drawnFrom = new WeakMap();

// Whether `facts` differ from those last given for this node.
export function changed(node, facts) {
  const [before, now] = [drawnFrom.get(node), JSON.stringify(facts)];
  drawnFrom.set(node, now);
  return before !== now;
}

// Leaves the node alone if nothing changed, so focus and selected text survive a refresh.
export function draw(node, facts, children) {
  if (!changed(node, facts)) return;
  if (node.firstChild) node.replaceChildren();
  fill(node, {}, [children(facts)]);
}

// One child of `parent` for each item, kept from one refresh to the next by its key.
export function keep(parent, items, keyOf, create, update) {
  const focused = document.activeElement;
  const keys = new Set(items.map(keyOf));
  const nodes = new Map();
  for (const node of [...parent.children]) {
    if (keys.has(node.dataset.key)) nodes.set(node.dataset.key, node);
    else node.remove();
  }
  let place = parent.firstElementChild;
  for (const item of items) {
    const node = nodes.get(keyOf(item)) ?? fill(create(item), { "data-key": keyOf(item) }, []);
    update(node, item);
    if (node === place) place = place.nextElementSibling;
    else parent.insertBefore(node, place);
  }
  // Moving a row drops its focus.
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}
