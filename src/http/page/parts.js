// The pieces that several views share.

import { spanParameters } from "./address.js";
import { html, redraw, svg } from "./dom.js";
import { clock, length, MINUTE, moment, percent, SECOND } from "./format.js";

/** @import { Child, Incident, Stamp } from "./types" */

export const INCIDENT_LABELS = {
  oom: "OOM kill",
  throttle: "Throttled",
  "memory-high": "Held at memory.high",
  "pids-limit": "At its pids limit",
  eviction: "Evicted",
};

/** By list: how many times "Show more" was pressed. @type {Map<string, number>} */
const unfolded = new Map();
/** The button that has just copied something, and what it says. */
let copied = { name: "", word: "" };

/** @param {string} severity @param {string} text */
export const pill = (severity, text) => html(`span.pill.${severity}`, {}, text);

/** The commands write code between backticks. @param {string} text */
export const prose = (text) =>
  text.split(/`([^`]*)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part));

/** @param {string[]} texts */
export const bullets = (texts) =>
  texts.length > 0 &&
  html(
    "ul",
    {},
    texts.map((text) => html("li", {}, prose(text))),
  );

/** @param {Child[]} children */
export const quiet = (...children) => html("p.quiet", {}, children);

/** @param {string} title @param {Child[]} children */
export const section = (title, ...children) => html("section", { "data-key": title }, html("h2", {}, title), children);

/**
 * The first of a long list, and the button that shows more.
 * @template T @param {string} name @param {T[]} items @param {number} size @returns {[T[], Child]}
 */
export function firstOf(name, items, size) {
  const presses = unfolded.get(name) ?? 0;
  const shown = items.slice(0, size * 2 ** presses);
  /** @param {MouseEvent} event */
  const onclick = ({ currentTarget }) => {
    // The button is about to go, and the focus would go back to the top with it.
    if (items.length <= 2 * shown.length && currentTarget instanceof Element)
      [...(currentTarget.previousElementSibling?.querySelectorAll("a") ?? [])].at(-1)?.focus();
    unfolded.set(name, presses + 1);
    redraw();
  };
  const rest = items.length - shown.length;
  return [shown, rest > 0 && html("button.more", { onclick }, `Show more (${rest} left)`)];
}

/** @param {string} name @param {string[]} header @param {Child[][]} rows @param {number} size */
export function table(name, header, rows, size = 10) {
  const [shown, more] = firstOf(name, rows, size);
  const head = html(
    "tr",
    {},
    header.map((text) => html("th", { scope: "col" }, text)),
  );
  const body = shown.map((cells) =>
    html(
      "tr",
      {},
      cells.map((cell) => html("td", {}, cell)),
    ),
  );
  const whole = html("table", {}, html("thead", {}, head), html("tbody", {}, body));
  return [html("div.scroll.card", { tabindex: 0, role: "region", "aria-label": name }, whole), more];
}

/** @param {number | null | undefined} ratio @param {string} style */
export function meter(ratio, style) {
  const filled = svg(`rect.${style}`, { width: `${Math.min(ratio ?? 0, 1) * 100}%`, height: "100%" });
  return html("span.meter", {}, svg("svg", { "aria-hidden": "true" }, filled), percent(ratio));
}

/** @param {string} label @param {string} name @param {() => string} text */
export function copyButton(label, name, text) {
  /** @param {string} word */
  const say = (word) => {
    copied = { name, word };
    redraw();
  };
  const onclick = async () => {
    try {
      await navigator.clipboard.writeText(text());
      say("Copied");
    } catch {
      say("Copy it by hand");
    }
    setTimeout(() => copied.name === name && say(""), 3 * SECOND);
  };
  return html("button.copy", { onclick, "aria-live": "polite" }, (copied.name === name && copied.word) || label);
}

/** The parameters that show an incident on the timelines. @param {Incident} incident @param {Stamp} stamp */
export function incidentParameters(incident, stamp) {
  const start = Date.parse(incident.start);
  const to = Math.min(start + incident.duration_seconds * SECOND + 5 * SECOND, Date.parse(stamp.time));
  const from = Math.min(start - 10 * SECOND, to - MINUTE);
  return { pod: incident.pod, ...spanParameters({ from, to }) };
}

/** @param {Incident} incident @param {Stamp} stamp */
export function incidentTime(incident, stamp) {
  const start = Date.parse(incident.start);
  const age = length(Math.max(Math.floor((Date.parse(stamp.time) - start) / SECOND), 1) * SECOND);
  if (incident.ongoing) return `${moment(start)}, going on for ${age}`;
  const lasted = incident.duration_seconds * SECOND;
  const isEpisode = lasted > 0 && !["oom", "eviction"].includes(incident.kind);
  const end = isEpisode ? `, for ${length(lasted)} until ${clock(start + lasted)}` : "";
  return `${moment(start)}, ${age} ${stamp.recording ? "earlier" : "ago"}${end}`;
}

/** Every one, newest first. @param {Incident[]} incidents @param {Stamp} stamp @param {(incident: Incident) => string} link */
export function incidentList(incidents, stamp, link) {
  const [shown, more] = firstOf("incidents", incidents, 8);
  const rows = shown.map((incident) =>
    html(
      "a.row.incident",
      { href: link(incident), "data-key": `${incident.start} ${incident.cgroup}` },
      html(
        "span",
        {},
        pill(["oom", "eviction"].includes(incident.kind) ? "problem" : "notice", INCIDENT_LABELS[incident.kind]),
      ),
      html(
        "span.name",
        {},
        html("b", {}, incident.pod ?? incident.cgroup),
        html("small", {}, incidentTime(incident, stamp)),
      ),
      html("span", {}, prose(incident.summary)),
    ),
  );
  return [html("div.rows.card", {}, rows), more];
}

/** @param {Stamp} stamp */
export function noIncidents({ since, has_gaps }) {
  if (!since) return quiet("Not known, since no agent has answered.");
  return quiet(`None ${has_gaps ? "in the time that was watched " : ""}since ${moment(Date.parse(since))}.`);
}
