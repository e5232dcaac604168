// What is around every view: where the data is from, how fresh it is, and the form for a token.

import { adjust, go, linkHere, linkTo, parameter, spanParameters, viewName } from "./address.js";
import { feed, follow } from "./data.js";
import { html, redraw } from "./dom.js";
import { length, moment, SECOND } from "./format.js";
import { copyButton, prose } from "./parts.js";
import { axisOf } from "./timelines.js";

/** @import { Stamp, View } from "./types" */

const LATE_MS = 6 * SECOND;
/** Longer than the longest sampling interval. */
const STUCK_MS = 75 * SECOND;
const SILENT_NODES_NAMED = 3;

/** Why the token that was last typed was not sent. */
let tokenSlip = "";
/** What the form for a past time holds, while it is open. @type {string | null} */
let typedTime = null;

/** @param {string} text */
const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;

/** Why what is shown may be out of date. */
export function staleness() {
  const { view, problem, askedAt, movedAt, isLocked } = feed;
  if (isLocked) return null;
  const waited = askedAt === null ? 0 : Date.now() - askedAt;
  const cause = problem ?? (waited > LATE_MS ? `there has been no answer for ${length(waited)}` : null);
  if (!view) return cause && sentence(cause);
  const time = moment(Date.parse(view.stamp.time));
  if (cause) return `Out of date: this is from ${time}. ${sentence(cause)}`;
  const isStuck = !view.stamp.recording && !parameter("at") && askedAt === null && Date.now() - movedAt > STUCK_MS;
  return isStuck ? `Out of date: the agent has taken no sample since ${time}.` : null;
}

/** @param {View | null} view */
function unheard(view) {
  if (!view || !("nodes" in view)) return [];
  const silent = view.nodes.filter((node) => node.silence);
  const names = silent
    .slice(0, SILENT_NODES_NAMED)
    .map((node) => node.name)
    .join(", ");
  const [who, does, its] =
    silent.length === 1
      ? [`Node ${names}`, "does", "its"]
      : [`${silent.length} nodes, such as ${names},`, "do", "their"];
  const nodes = [
    parameter("at")
      ? `${who} ${does} not tell of that time, so ${its} pods are missing. `
      : `${who} ${does} not answer, so ${its} pods are judged by their status alone. `,
    viewName() !== "nodes" && html("a", { href: linkTo("nodes") }, "See why"),
  ];
  return [...(silent.length ? [nodes] : []), ...view.unread];
}

/** A colleague's link may be of another cluster, in which the same names mean other pods. @param {View | null} view */
function otherContext(view) {
  const [linked, own] = [parameter("context"), view?.stamp.context];
  if (!view || !linked || linked === own) return [];
  return [
    `This link was made in the context ${linked}, and this page reads ${own ?? "one node"}. Check that they are the same cluster.`,
  ];
}

/** @param {Stamp} stamp @param {boolean} isSaved @param {boolean} isStale */
function origin({ time, recording, since }, isSaved, isStale) {
  if (isSaved) return ["past", recording ? "Saved from a recording" : "Saved"];
  if (isStale) return ["problem", "Out of date"];
  if (recording) {
    const word = Date.parse(time) >= Date.parse(recording.end) ? "End of the recording" : "Recording";
    return ["past", recording.is_cut_off ? `${word}, cut off` : word];
  }
  if (parameter("at")) return ["past", "The past"];
  if (!since) return ["notice", "No agent heard"];
  return parameter("paused") ? ["notice", "Paused"] : ["ok", "Live"];
}

/** A link to timelines holds their span, which would otherwise move on. @param {View} view */
function lastingLink(view) {
  const span = "replicas" in view ? spanParameters(axisOf(view)) : {};
  return new URL(linkHere({ ...span, context: view.stamp.context }), location.href).href;
}

/** @param {string | null} text */
function typeTime(text) {
  typedTime = text;
  redraw();
}

/** @param {number} unixMs */
const inputTime = (unixMs) => new Date(unixMs).toISOString().slice(0, "2026-01-31T08:00:00".length);

function closeTimeForm() {
  /** @type {HTMLElement | null} */ (document.querySelector(".rewind"))?.focus();
  typeTime(null);
}

/** @param {Stamp} stamp */
function timeForm({ rewinds_to, recording }) {
  if (typedTime === null || !rewinds_to) return null;
  const earliest = Math.ceil(Date.parse(rewinds_to) / SECOND) * SECOND;
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    go({ at: new Date(`${typedTime}Z`).toISOString(), from: null, to: null });
    typeTime(null);
  };
  return html(
    "form.banner.past",
    { onsubmit, onkeydown: ({ key }) => key === "Escape" && closeTimeForm() },
    html("label", { for: "time" }, "Show it as it was at"),
    html("input", {
      id: "time",
      type: "datetime-local",
      step: 1,
      min: inputTime(earliest),
      max: recording ? inputTime(Date.parse(recording.end)) : "9999-12-31T23:59:59",
      required: true,
      value: typedTime,
      oninput: (event) => typeTime(/** @type {HTMLInputElement} */ (event.target).value),
    }),
    "UTC",
    html("button", {}, "Show"),
    html("span.quiet", {}, `It reaches back to ${moment(earliest)}.`),
  );
}

/** @param {View} view */
function tools(view) {
  const { recording, time, rewinds_to } = view.stamp;
  const togglePause = () => {
    adjust({ paused: parameter("paused") ? null : "1" });
    follow();
  };
  const toggleForm = () => typeTime(typedTime === null ? inputTime(Date.parse(time)) : null);
  const hasEnded = recording !== null && Date.parse(time) >= Date.parse(recording.end);
  const isStill = Boolean(parameter("at") || (recording && rewinds_to));
  const latest = linkHere({ at: recording?.end, from: null, to: null });
  return [
    !hasEnded && isStill && html("a.button", { href: latest }, recording ? "To the end" : "Back to now"),
    !hasEnded &&
      !isStill &&
      html("button", { id: "pause", onclick: togglePause }, parameter("paused") ? "Resume" : "Pause"),
    rewinds_to &&
      html(
        "button.rewind",
        {
          onclick: toggleForm,
          onkeydown: ({ key }) => key === "Escape" && closeTimeForm(),
          "aria-expanded": `${typedTime !== null}`,
        },
        "Rewind",
      ),
    copyButton("Copy link", "link", () => lastingLink(view)),
  ];
}

/** It stays in sight, with its warnings. @param {View | null} view @param {boolean} isSaved */
export function pageHeader(view, isSaved) {
  const stale = staleness();
  const isOfNodes = ["nodes", "node", "service"].includes(viewName());
  const tabs = [
    html("a.tab", { href: linkTo(""), "aria-current": !isOfNodes && "page" }, "Workloads"),
    html("a.tab", { href: linkTo("nodes"), "aria-current": isOfNodes && "page" }, "Nodes"),
  ];
  const [tone, word] = view ? origin(view.stamp, isSaved, stale !== null) : [];
  const bar = html(
    "div.top",
    {},
    html("b.brand", {}, "cgsight"),
    !isSaved && html("nav.tabs", { "aria-label": "Views" }, tabs),
    view?.stamp.context && html("span.context", { title: "The kubeconfig's context" }, view.stamp.context),
    view &&
      html(
        "span.origin",
        {},
        html(`span.pill.${tone}`, {}, word),
        html("time", {}, moment(Date.parse(view.stamp.time))),
      ),
    view && !isSaved && html("span.tools", {}, tools(view)),
  );
  const warnings = [
    stale && html("p.banner.problem", {}, prose(stale)),
    [...otherContext(view), ...unheard(view)].map((text) =>
      html("p.banner.notice", {}, typeof text === "string" ? prose(text) : text),
    ),
  ];
  return html(
    "header.frame",
    {},
    bar,
    view && !isSaved && timeForm(view.stamp),
    html("div.banners", { role: "status" }, warnings),
  );
}

export function tokenForm() {
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const token = `${new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")}`.trim();
    const stray = token.match(/[^\x20-\x7e]/u);
    tokenSlip = stray ? `No token holds the character “${stray[0]}”. Copy it again, whole.` : "";
    if (!stray) {
      feed.token = token;
      follow();
    }
    redraw();
  };
  const refusal = tokenSlip || (feed.token && feed.askedAt === null && "The server refused that token.");
  return html(
    "form.card",
    { onsubmit },
    html("label", { for: "token" }, "This page asks for its bearer token."),
    feed.problem && html("p", {}, prose(sentence(feed.problem))),
    html("input", { id: "token", name: "token", type: "password", autocomplete: "off", required: true }),
    html("button", {}, "Use token"),
    refusal && html("p.warning", { role: "alert" }, refusal),
  );
}
