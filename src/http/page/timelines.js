// A workload's replicas side by side, over one span of time.

import { go, linkHere, linkTo, parameter } from "./address.js";
import { chartFigure, highest, panned, roundLength, zoomed } from "./chart.js";
import { samplesOf } from "./data.js";
import { html } from "./dom.js";
import { DAY, HOUR, length, MINUTE, moment, SECOND } from "./format.js";
import { isOfLane, marksOf } from "./marks.js";
import { firstOf, pill, prose, quiet } from "./parts.js";
import { limitSliders, triedLimit } from "./slider.js";
import { chartsOf } from "./traces.js";

/** @import { Axis } from "./chart.js" */
/** @import { Incident, Lane, Replica, Series, Span, Step, WorkloadView } from "./types" */

const SPANS = new Map([
  ["1m", MINUTE],
  ["5m", 5 * MINUTE],
  ["15m", 15 * MINUTE],
  ["1h", HOUR],
  ["6h", 6 * HOUR],
  ["1d", DAY],
  ["all", Infinity],
]);
const USUAL_SPAN = "5m";

/** The span that the address asks for or, failing that, one that holds the verdict's evidence. @param {WorkloadView} view @returns {Axis} */
export function axisOf({ stamp, replicas }) {
  const now = Date.parse(stamp.time);
  const oldest = Date.parse(stamp.oldest ?? stamp.time);
  const bounds = { from: Math.min(oldest, now - 10 * SECOND), to: now };
  let [from, to] = [Date.parse(parameter("from") ?? ""), Date.parse(parameter("to") ?? "")];
  if (!(from < to)) {
    const { since } = replicas.find(({ name }) => name === parameter("pod")) ?? replicas[0] ?? {};
    const needed = since ? 1.1 * (now - Date.parse(since)) : 0;
    [from, to] = [
      Math.max(now - (SPANS.get(parameter("last") ?? "") ?? Math.max(5 * MINUTE, needed)), bounds.from),
      now,
    ];
  }
  const step = to - from <= MINUTE ? 100 : roundLength({ from, to }, 400);
  return { from, to, step, bounds: { from: Math.min(bounds.from, from), to: now } };
}

/** @param {Series[]} series @param {Span} span @returns {Step[][]} */
function runsOf(series, { from, to }) {
  const runs = series.map(({ points, step_seconds }) =>
    points
      .map((point) => ({ point, from: point.unix_ms - Math.round(step_seconds * SECOND), to: point.unix_ms }))
      .filter((step) => step.to > from && step.from < to),
  );
  return runs.filter((run) => run.length).sort((a, b) => (a[0]?.to ?? 0) - (b[0]?.to ?? 0));
}

/** An agent gives only whole steps, so a long one that is under way is read in short ones. @param {Record<string, string | null>} selector @param {Axis} axis */
function unfinishedStep(selector, { to, step, bounds }) {
  const from = Math.floor(bounds.to / step) * step;
  if (step < MINUTE || to <= from) return [];
  const span = { from, to, step: roundLength({ from, to: from + step }, 60) };
  return runsOf(samplesOf(selector, span, "unfinished")?.series ?? [], span);
}

/** @param {WorkloadView} view @param {Replica} replica @param {Lane} lane @param {Axis} axis @param {Replica} chosen */
function laneOf(view, replica, lane, axis, chosen) {
  // Every replica has the chosen one's evidence first, so that they can be compared.
  const order = chosen.lanes.find(({ name }) => name === lane.name)?.exhibits ?? [];
  const selector = { node: replica.node, at: parameter("at"), ...lane.selector };
  const samples = lane.series ? { series: lane.series, problem: null } : samplesOf(selector, axis);
  const runs = [...runsOf(samples?.series ?? [], axis), ...(lane.series ? [] : unfinishedStep(selector, axis))];
  const kills = view.events.filter((event) => event.kind === "oom" && isOfLane(event, replica, lane));
  const charts = chartsOf(
    lane,
    runs,
    { kills, marks: marksOf(view, replica, lane, runs), tried: triedLimit(lane), order },
    axis,
  );
  const isEmpty = samples && charts.every((chart) => chart.runs.flat().length === 0);
  const note = samples?.problem
    ? `Its samples could not be read: ${samples.problem}.`
    : isEmpty && "It has no samples in this span.";
  const stored = runs.flat().find((step) => step.point.resolution_seconds)?.point.resolution_seconds ?? 0;
  return { name: lane.name, charts, note, storedStep: stored * SECOND };
}

/** @param {Axis} axis @param {Incident[]} events */
function spanControls(axis, events) {
  const chosen = parameter("from") ? null : (parameter("last") ?? (axis.to - axis.from <= 5 * MINUTE && USUAL_SPAN));
  // Zooming in keeps the latest incident in sight.
  const around = events.map(({ start }) => Date.parse(start)).find((time) => time >= axis.from && time <= axis.to);
  const offered = [...SPANS].filter(
    ([name, ms]) => [USUAL_SPAN, "all"].includes(name) || ms < axis.bounds.to - axis.bounds.from,
  );
  const links = offered.map(([name]) =>
    html(
      "a",
      { href: linkHere({ last: name, from: null, to: null }), "aria-current": name === chosen && "true" },
      name === "all" ? "All" : name,
    ),
  );
  const zoom = [
    html("button", { onclick: () => go(panned(axis, -0.5)), "aria-label": "Earlier" }, "←"),
    html("button", { onclick: () => go(zoomed(axis, 0.5, around)), "aria-label": "Zoom in" }, "+"),
    html("button", { onclick: () => go(zoomed(axis, 2, around)), "aria-label": "Zoom out" }, "−"),
    html("button", { onclick: () => go(panned(axis, 0.5)), "aria-label": "Later" }, "→"),
  ];
  return html(
    "div.controls",
    {},
    html("nav.choices", { "aria-label": "Time shown" }, links),
    html("div.choices", {}, zoom),
  );
}

/** @param {WorkloadView} view @param {Replica} replica @param {boolean} isChosen */
function replicaHeading(view, replica, isChosen) {
  const [worst] = replica.findings;
  const canChoose = view.replicas.length > 1 && !isChosen;
  const isSaved = replica.lanes.some((lane) => lane.series);
  return html(
    "header",
    {},
    html(
      "h3",
      {},
      canChoose
        ? html("a", { href: linkHere({ pod: replica.name }), title: "Show its verdict" }, replica.name)
        : replica.name,
    ),
    worst && pill(worst.severity, worst.label),
    replica.node &&
      html(
        "small",
        {},
        "on ",
        isSaved ? replica.node : html("a", { href: linkTo("node", { node: replica.node }) }, replica.node),
      ),
  );
}

/** @param {WorkloadView} view @param {Replica} replica @returns {Span[]} */
const unwatched = ({ stamp }, replica) => [
  { from: -Infinity, to: Date.parse(stamp.oldest ?? stamp.time) },
  ...replica.unwatched.map(({ from, until }) => ({ from: Date.parse(from), to: Date.parse(until) })),
];

/** @param {WorkloadView} view @param {Replica} chosen */
export function timelines(view, chosen) {
  const axis = axisOf(view);
  const [first, more] = firstOf("replicas", view.replicas, 6);
  const shown = (first.includes(chosen) ? first : [chosen, ...first.slice(0, -1)]).toSorted(
    (a, b) =>
      Number(b.is_in_trouble) - Number(a.is_in_trouble) || a.name.localeCompare(b.name, "en", { numeric: true }),
  );
  const replicas = shown
    .filter((replica) => replica.name)
    .map((replica) => ({
      replica,
      lanes: replica.lanes.map((lane) => laneOf(view, replica, lane, axis, chosen)),
    }));
  // One container's charts have one scale in all replicas, so that they can be compared.
  const tops = new Map();
  for (const { name, charts } of replicas.flatMap(({ lanes }) => lanes)) {
    for (const chart of charts)
      tops.set(name + chart.title, Math.max(tops.get(name + chart.title) ?? 0, highest(chart)));
  }
  const cards = replicas.map(({ replica, lanes }) =>
    html(
      `article.replica.card${replica === chosen && replicas.length > 1 ? ".chosen" : ""}`,
      { "data-key": replica.name },
      replicaHeading(view, replica, replica === chosen),
      lanes.length === 0 && quiet("No agent has samples of it."),
      lanes.map(({ name, charts, note }) => [
        lanes.length > 1 && html("h4", {}, name),
        note && quiet(prose(note)),
        html(
          "div.lane",
          { "data-key": name },
          charts.map((chart) => chartFigure(chart, axis, tops.get(name + chart.title), unwatched(view, replica))),
        ),
      ]),
    ),
  );
  const step = Math.max(axis.step, (chosen.lanes[0]?.series?.[0]?.step_seconds ?? 0) * SECOND);
  const storedStep = Math.max(...replicas.flatMap(({ lanes }) => lanes.map((lane) => lane.storedStep)));
  const canRewind = view.stamp.rewinds_to && axis.to < axis.bounds.to - MINUTE && !chosen.lanes[0]?.series;
  const told = [
    `${length(axis.to - axis.from)} to ${moment(axis.to)}, in steps of ${length(step)}`,
    storedStep > step && `, some of it stored in steps of ${length(storedStep)}`,
    ". Drag to zoom. ",
    canRewind && html("a.then", { href: linkHere({ at: new Date(axis.to).toISOString() }) }, "See the verdict of then"),
  ];
  return html(
    "section.timelines",
    {},
    html(
      "div.bar",
      {},
      html("h2", {}, "Timelines"),
      html("span.span.quiet", {}, told),
      spanControls(axis, view.events),
    ),
    limitSliders(chosen),
    html(`div.replicas.of-${Math.min(cards.length, 3)}`, {}, cards),
    more,
  );
}
