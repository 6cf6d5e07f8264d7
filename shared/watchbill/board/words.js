// Times, shares and statuses as the page says them. Instants are in epoch milliseconds.

import { el, theirs } from "board/dom.js";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
export const WEEK = 7 * DAY;

export function duration(milliseconds) {
  // Hours come as a float, so 65 minutes are a hair short.
  const whole = Math.max(0, Math.round(milliseconds));
  for (const [unit, size, minor, minorSize] of [
    ["d", DAY, "h", HOUR],
    ["h", HOUR, "m", MINUTE],
    ["m", MINUTE, "s", 1000],
  ]) {
    const rest = Math.floor((whole % size) / minorSize);
    if (whole >= size) return `${Math.floor(whole / size)}${unit}${rest ? ` ${rest}${minor}` : ""}`;
  }
  return `${Math.floor(whole / 1000)}s`;
}

// Both are times from the service, so the browser's clock plays no part.
export const between = (from, to) => duration(Date.parse(to) - Date.parse(from));

const PARTS = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const thisYear = new Intl.DateTimeFormat(undefined, PARTS);
const otherYear = new Intl.DateTimeFormat(undefined, { ...PARTS, year: "numeric" });

export function when(time, now) {
  const date = new Date(time);
  return (date.getFullYear() === new Date(now).getFullYear() ? thisYear : otherYear).format(date);
}

// Rounded down, so that only a role with no gap shows 100%.
export const percent = (share) =>
  share === 1 ? "100%" : `${(Math.floor(share * 1000 + 1e-9) / 10).toFixed(1)}%`;

export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// The style sheet gives each word a shape as well as a colour.
export const mark = (word, look = word) => el("span", { class: `mark ${look}` }, word);

// The service's messages put commands in backticks.
export const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));

// The service writes times in UTC, and every time on the page is in the reader's zone.
export const localTimes = (text, now) =>
  text.replace(/\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g, (time) => (Number.isNaN(Date.parse(time)) ? time : when(time, now)));

// The service's words and users' text, by turns. With `now`, the times in them are made local.
export const phrase = (parts, now) =>
  parts.map((part, index) => part && (index % 2 ? theirs : withCode)(now ? localTimes(part, now) : part));

export const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/[^.?!]$/, "$&.");

export const searchable = (text) => text.normalize("NFC").toLowerCase();
