// A chart over time. All charts share one span, one cursor and one drag.

import { adjust, go, spanParameters } from "./address.js";
import { html, redraw, svg } from "./dom.js";
import { clock, DAY, date, HOUR, MINUTE, SECOND } from "./format.js";
import { labelled } from "./marks.js";

/** @import { Chart, Span, Step, Trace } from "./types" */
/** @typedef {Span & {step: number, bounds: Span}} Axis `bounds` is all the time that can be shown. */

/** Paths are drawn on a square of this size, which is stretched. Text is not, so it keeps its size. */
const CANVAS = 1000;
const SHORTEST_SPAN = SECOND;
const LEAST_DRAG_PIXELS = 6;
const ROUND_LENGTHS = [
  ...[100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 28].map((count) => count * DAY),
];

/** @type {number | null} */
let cursor = null;
/** @type {{time: number, x: number} | null} */
let dragStart = null;

/** The shortest round length of which `span` holds at most `count`. @param {Span} span @param {number} count */
export function roundLength({ from, to }, count) {
  return ROUND_LENGTHS.find((length) => (to - from) / length <= count) ?? Math.ceil((to - from) / count / DAY) * DAY;
}

/** @param {number} value @param {number} low @param {number} high */
const clamp = (value, low, high) => Math.max(Math.min(value, high), low);

/** @param {Axis} axis @param {number} factor @param {number} around */
export function zoomed({ from, to, bounds }, factor, around = (from + to) / 2) {
  const length = Math.max(Math.min((to - from) * factor, bounds.to - bounds.from), SHORTEST_SPAN);
  const start = clamp(around - (length * (around - from)) / (to - from), bounds.from, bounds.to - length);
  return spanParameters({ from: start, to: start + length });
}

/** @param {Axis} axis @param {number} share of the span, and negative to go back */
export function panned({ from, to, bounds }, share) {
  const start = clamp(from + share * (to - from), bounds.from, bounds.to - (to - from));
  return spanParameters({ from: start, to: start + to - from });
}

/** The highest value that a chart draws. @param {Chart} chart */
export function highest({ runs, traces, levels }) {
  let top = Math.max(0, ...levels.map((level) => level.value));
  for (const step of runs.flat()) {
    let stacked = 0;
    for (const { shape, value } of traces) {
      if (shape === "area") stacked += value(step) ?? 0;
      top = Math.max(top, stacked, shape === "line" ? (value(step) ?? 0) : 0);
    }
  }
  return top;
}

/** The stretches in which a trace has a value. @param {Step[][]} runs @param {Trace} trace */
function pieces(runs, trace) {
  /** @type {Step[][]} */
  const found = [];
  for (const step of runs.flat().filter((step) => trace.value(step) != null)) {
    const piece = found.at(-1);
    if (piece?.at(-1)?.to === step.from) piece.push(step);
    else found.push([step]);
  }
  return found;
}

/** @param {Chart} chart @param {Axis} axis @param {number} top */
function paths({ runs, traces }, axis, top) {
  /** @param {number} time */
  const x = (time) => (((time - axis.from) / (axis.to - axis.from)) * CANVAS).toFixed(1);
  /** @param {number} value */
  const y = (value) => ((1 - value / top) * CANVAS).toFixed(0);
  /** @param {Step[]} steps @param {Trace[]} summed */
  const corners = (steps, summed) =>
    steps.flatMap((step) => {
      const level = y(summed.reduce((sum, trace) => sum + (trace.value(step) ?? 0), 0));
      return [`${x(step.from)} ${level}`, `${x(step.to)} ${level}`];
    });
  const areas = traces.filter((trace) => trace.shape === "area");
  /** @param {Trace} trace @param {Step[]} steps */
  const outline = (trace, steps) => {
    if (trace.shape === "line") return `M${corners(steps, [trace]).join("L")}`;
    if (trace.shape === "area") {
      const below = areas.slice(0, areas.indexOf(trace));
      return `M${[...corners(steps, [...below, trace]), ...corners(steps, below).reverse()].join("L")}Z`;
    }
    // A mark hangs from the top, and is the longer the larger its share.
    const marked = steps.filter((step) => trace.value(step));
    return marked
      .map((step) => `M${x(step.from)} 0v${Math.round(25 + 95 * (trace.value(step) ?? 0))}H${x(step.to)}V0Z`)
      .join("");
  };
  return traces.map((trace) => {
    const d = pieces(runs, trace)
      .map((steps) => outline(trace, steps))
      .join("");
    return d && svg(`path.${trace.style}.${trace.shape}`, { d });
  });
}

/** @param {Axis} axis @param {number} time */
const across = (axis, time) => `${(((time - axis.from) / (axis.to - axis.from)) * 100).toFixed(2)}%`;

/** @param {Axis} axis */
function timeLabels(axis) {
  const every = roundLength(axis, innerWidth < 700 ? 3.5 : 5);
  const margin = (axis.to - axis.from) / 16;
  const labels = [];
  for (let time = Math.ceil((axis.from + margin) / every) * every; time < axis.to - margin; time += every) {
    const text = time % DAY === 0 ? date(time) : clock(time, every);
    const x = across(axis, time);
    labels.push(svg("line.grid", { x1: x, x2: x, y2: "100%" }), svg("text.time", { x, y: "100%", dy: 16 }, text));
  }
  return labels;
}

/** The values under the cursor or, with no cursor, the latest. @param {Chart} chart @param {Axis} axis */
function readout({ runs, traces, levels, format }, axis) {
  const steps = runs.flat().filter((step) => step.from < axis.to);
  const time = cursor;
  const step = time === null ? steps.at(-1) : steps.findLast(({ from, to }) => from <= time && time <= to);
  /** @param {string} style @param {string} name @param {string} text */
  const entry = (style, name, text) => html("span", {}, html(`i.${style}`), `${name} `, html("b", {}, text));
  const drawn = traces.filter((trace) => steps.some((step) => trace.value(step)));
  const entries = drawn.map((trace) => {
    const value = step && trace.value(step);
    return entry(`${trace.style}.${trace.shape}`, trace.name, value == null ? "–" : (trace.format ?? format)(value));
  });
  const at = time ?? step?.to;
  return {
    time:
      at === undefined
        ? ""
        : `${axis.to - axis.from > 6 * HOUR ? `${date(at)} ` : ""}${clock(at, Math.min(axis.step, SECOND))}`,
    entries: [entries, levels.map(({ style, name, value }) => entry(`${style}.line`, name, format(value)))],
  };
}

/** @param {PointerEvent} event @param {Axis} axis */
function timeUnder(event, axis) {
  const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
  return axis.from + clamp((event.clientX - left) / width, 0, 1) * (axis.to - axis.from);
}

/** @param {number | null} time */
function moveCursor(time) {
  cursor = time;
  redraw();
}

/** @param {KeyboardEvent} event @param {Axis} axis */
function onChartKey(event, axis) {
  const at = cursor ?? axis.to - axis.step / 2;
  const stride = axis.step * (event.shiftKey ? 10 : 1);
  /** @type {Record<string, () => void>} */
  const actions = {
    ArrowLeft: () => moveCursor(Math.max(at - stride, axis.from)),
    ArrowRight: () => moveCursor(Math.min(at + stride, axis.to)),
    "+": () => adjust(zoomed(axis, 0.5, at)),
    "=": () => adjust(zoomed(axis, 0.5, at)),
    "-": () => adjust(zoomed(axis, 2, at)),
    PageUp: () => adjust(panned(axis, -0.5)),
    PageDown: () => adjust(panned(axis, 0.5)),
    Escape: () => moveCursor(null),
  };
  const action = actions[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

/** @param {Axis} axis @returns {Partial<GlobalEventHandlers>} */
const gestures = (axis) => ({
  onkeydown: (event) => onChartKey(event, axis),
  ondblclick: () => go(zoomed(axis, 3)),
  onpointermove: (event) => moveCursor(timeUnder(event, axis)),
  onpointerdown: (event) => {
    if (event.button !== 0) return;
    /** @type {Element} */ (event.currentTarget).setPointerCapture(event.pointerId);
    dragStart = { time: timeUnder(event, axis), x: event.clientX };
    moveCursor(dragStart.time);
  },
  onpointerup: (event) => {
    const [start, end] = [dragStart, timeUnder(event, axis)];
    dragStart = null;
    redraw();
    if (!start || Math.abs(event.clientX - start.x) < LEAST_DRAG_PIXELS) return;
    go(zoomed({ ...axis, from: Math.min(start.time, end), to: Math.max(start.time, end, start.time + 1) }, 1));
  },
  onpointercancel: () => {
    dragStart = null;
    moveCursor(null);
  },
  // A finger leaves as it lifts, and its values should stay.
  onpointerleave: (event) => event.pointerType === "mouse" && moveCursor(null),
});

/** @param {Chart} chart @param {Axis} axis @param {number} top the highest value of the charts that share its scale @param {Span[]} unwatched */
export function chartFigure(chart, axis, top, unwatched) {
  if (cursor !== null && (cursor < axis.from || cursor > axis.to)) cursor = null;
  // The room above the scale is for the marks.
  const scale = chart.roundUp(top);
  const ceiling = scale * 1.16;
  /** @param {number} value */
  const down = (value) => `${((1 - value / ceiling) * 100).toFixed(2)}%`;
  /** @param {string} style @param {number} value */
  const level = (style, value) => svg(`line.${style}`, { x2: "100%", y1: down(value), y2: down(value) });
  /** @param {string} style @param {number} time */
  const upright = (style, time) => svg(`line.${style}`, { x1: across(axis, time), x2: across(axis, time), y2: "100%" });
  const dragged = dragStart &&
    cursor !== null && { from: Math.min(dragStart.time, cursor), to: Math.max(dragStart.time, cursor) };
  /** @param {string} style @param {Span} span */
  const band = (style, { from, to }) =>
    svg(`rect.${style}`, { x: across(axis, from), width: across(axis, axis.from + to - from), height: "100%" });
  const unseen = unwatched
    .map(({ from, to }) => ({ from: Math.max(from, axis.from), to: Math.min(to, axis.to) }))
    .filter(({ from, to }) => to - from > axis.step);
  const { time, entries } = readout(chart, axis);
  const plot = svg(
    "svg",
    { "aria-hidden": "true" },
    svg(
      "g",
      {},
      [0, scale / 2, scale].map((value) => [
        level("grid", value),
        svg("text.value", { x: -6, y: down(value), dy: 4 }, value ? chart.format(value) : "0"),
      ]),
    ),
    svg("g", {}, timeLabels(axis)),
    unseen.map((span) => band("unwatched", span)),
    svg("svg.traces", { viewBox: `0 0 ${CANVAS} ${CANVAS}`, preserveAspectRatio: "none" }, paths(chart, axis, ceiling)),
    chart.levels.map(({ style, value }) => level(`${style}.line`, value)),
    labelled(chart.marks, axis).map(({ time, style, label }) => {
      const isAtLeft = time - axis.from < (axis.to - axis.from) / 6;
      const place = { x: across(axis, time), dx: isAtLeft ? 4 : -4, y: 11, "text-anchor": isAtLeft ? "start" : "end" };
      return [upright(`${style}.mark`, time), svg(`text.${style}.mark`, place, label)];
    }),
    dragged && band("dragged", dragged),
    cursor !== null && upright("cursor", cursor),
  );
  const help = `${chart.title} over time. The arrow keys read values, plus and minus zoom, and Page Up and Page Down pan.`;
  return html(
    chart.isExhibit ? "figure.exhibit" : "figure",
    { "data-key": chart.title },
    html("figcaption", {}, html("b", {}, chart.title), html("span", {}, chart.figure), html("time", {}, time)),
    html("div.plot", { tabindex: 0, role: "application", "aria-label": help, ...gestures(axis) }, plot),
    html(
      "div.readout",
      { "aria-live": document.activeElement?.matches(".plot:focus-visible") ? "polite" : "off" },
      entries,
      unseen.length > 0 && html("span", {}, html("i.unwatched"), "not watched"),
    ),
  );
}
