// Drawing a timeline as a strip.

import { CREDIT, STATUS_WORDS } from "board/constants.js";
import { draw, el, svg } from "board/dom.js";
import { HOUR, WEEK, duration, percent, when } from "board/words.js";

// What falls in the week up to `now`, leaving out time when the role did not exist.
export function spansOf(timeline, now) {
  return timeline.changes
    .map(([at, status], index, all) => ({
      word: STATUS_WORDS[status],
      start: Math.max(at, now - WEEK),
      end: Math.min(all[index + 1]?.[0] ?? timeline.at, now),
    }))
    .filter((span) => span.word && span.end > span.start);
}

export function totalsOf(spans) {
  const totals = {};
  for (const { word, start, end } of spans) totals[word] = (totals[word] ?? 0) + end - start;
  return totals;
}

// The mean of the service's CREDIT over time. The week slides at each refresh, and asking the
// service for the new figure would read every role's history again.
export function heldShare(role, totals) {
  // A role with a schedule is judged by its runs, which may take only a moment.
  if (role.schedule_words) return "–";
  const counted = Object.entries(totals).filter(([word]) => word in CREDIT);
  if (counted.some(([word]) => CREDIT[word] === null)) return "unknown";
  const sum = (weigh) => counted.reduce((all, [word, time]) => all + weigh(word) * time, 0);
  return counted.length ? percent(sum((word) => CREDIT[word]) / sum(() => 1)) : "–";
}

export const longestGap = (spans) => spans.reduce((most, { word, start, end }) => (word === "vacant" ? Math.max(most, end - start) : most), 0);

const STRIP_WIDTH = 1000;
// A short stretch of these is drawn wide enough to see.
const LEAST_WIDTH = { contested: 4, unknown: 4, held: 1 };
const SLICES = 84;

// A busy lock has more spans than the strip has pixels, so each slice shows its totals instead.
function coarsened(spans, now) {
  const length = WEEK / SLICES;
  const slices = Array.from({ length: SLICES }, () => []);
  const startOf = (index) => now - WEEK + index * length;
  for (const { word, start, end } of spans) {
    for (let index = Math.floor((start - startOf(0)) / length); startOf(index) < end; index++) {
      const [from, to] = [startOf(index), startOf(index + 1)];
      slices[index].push({ word, start: Math.max(start, from), end: Math.min(end, to) });
    }
  }
  return slices.flatMap((slice) => {
    let end = slice[0]?.start;
    const totals = Object.entries(totalsOf(slice)).sort();
    return totals.map(([word, time]) => ({ word, start: end, end: (end += time) }));
  });
}

// All that a strip is drawn from. Each status is one path, however many spans it has.
export function stripFacts(spans, now) {
  const place = (time) => (STRIP_WIDTH * (time - now + WEEK)) / WEEK;
  const paths = {};
  for (const { word, start, end } of spans.length > 2 * SLICES ? coarsened(spans, now) : spans) {
    const to = Math.round(place(end));
    const from = Math.min(Math.round(place(start)), to - (LEAST_WIDTH[word] ?? 0));
    const rails = word === "contested" ? [5.5, 14.5] : [10];
    paths[word] = (paths[word] ?? "") + rails.map((y) => `M${from} ${y}H${to}`).join("");
  }
  const said = Object.entries(totalsOf(spans)).map(([word, time]) => `${word} ${duration(time)}`);
  return { paths, label: said.join(", ") || "no history yet" };
}

export function strip({ paths, label }) {
  const box = `0 0 ${STRIP_WIDTH} 20`;
  return svg(
    "svg",
    { class: "strip", viewBox: box, preserveAspectRatio: "none", role: "img", "aria-label": label },
    Object.entries(paths).map(([word, d]) => svg("path", { class: word, d })),
  );
}

// Names the stretch under the pointer.
export function explainStrip(event, spans, now) {
  const box = event.target.closest(".strip").getBoundingClientRect();
  const time = now - WEEK * (1 - (event.clientX - box.left) / box.width);
  const span = spans.find(({ start, end }) => start <= time && time <= end);
  if (!span) return "";
  return `${span.word} for ${duration(span.end - span.start)}, from ${when(span.start, now)}`;
}

const weekday = new Intl.DateTimeFormat(undefined, { weekday: "short" });

// The week's days in the reader's zone, each as wide as its share of the strip.
export function drawAxis(node, now) {
  const days = [];
  for (let start = now - WEEK; start < now; ) {
    const end = Math.min(new Date(start).setHours(24, 0, 0, 0), now);
    const hours = Math.round((end - start) / HOUR);
    if (hours) days.push([hours >= 14 ? weekday.format(start) : "", hours]);
    start = end;
  }
  draw(node, days, () =>
    el("span", { class: "axis", "aria-hidden": "true" }, days.map(([name, hours]) => {
      const day = el("span", {}, name);
      day.style.flexGrow = hours;
      return day;
    })),
  );
}
