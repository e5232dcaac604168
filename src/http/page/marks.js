// The moments that are marked on a lane's charts.

/** @import { Incident, Lane, Mark, Replica, Span, Step, WorkloadView } from "./types" */

/** A label takes about this share of a narrow chart's width. */
const LABEL_SHARE = 0.22;
/** An exit this close to an OOM kill is that kill, as the status dates it. */
const LAG_MS = 10_000;

/** @param {Incident} event @param {Replica} replica @param {Lane} lane */
export const isOfLane = (event, replica, lane) =>
  !event.pod || (event.pod === replica.name && (lane.is_total || (event.container ?? lane.name) === lane.name));

/** Where a limit changed within one run. @param {Step[][]} runs @returns {Mark[]} */
export function resizes(runs) {
  const limits = /** @type {const} */ ([
    ["CPU", "cpu_limit_cores"],
    ["Memory", "memory_max_bytes"],
  ]);
  return limits.flatMap(([chart, field]) =>
    runs.flatMap((run) =>
      run
        .filter(({ point }) => point[field])
        .filter(({ point }, index, limited) => index > 0 && point[field] !== limited[index - 1]?.point[field])
        .map((step) => ({ time: step.from, label: "Resize", style: "changed", chart })),
    ),
  );
}

/** @param {WorkloadView} view @param {Replica} replica @param {Lane} lane @param {Step[][]} runs @returns {Mark[]} */
export function marksOf(view, replica, lane, runs) {
  /** @param {string} time @param {string} label @param {string} style @returns {Mark} */
  const mark = (time, label, style) => ({ time: Date.parse(time), label, style });
  /** @param {Incident["kind"]} kind */
  const own = (kind) => view.events.filter((event) => event.kind === kind && isOfLane(event, replica, lane));
  /** @param {string} time */
  const followsKill = (time) => own("oom").some(({ start }) => Math.abs(Date.parse(time) - Date.parse(start)) < LAG_MS);
  const exits = replica.exits.filter((exit) => exit.container === lane.name && !followsKill(exit.time));
  return [
    ...own("oom").map(({ start }) => /** @type {Mark} */ ({ ...mark(start, "OOM kill", "kill"), chart: "Memory" })),
    ...own("eviction").map(({ start }) => mark(start, "Evicted", "kill")),
    ...exits.map(({ time, code }) => mark(time, `Exit ${code}`, "kill")),
    ...(view.rollout ? [mark(view.rollout, "Rollout", "changed")] : []),
    ...(lane.is_total ? [] : resizes(runs)),
  ];
}

/** Those in the span. One that is close to a later one loses its label, which would overprint. @param {Mark[]} marks @param {Span} span */
export function labelled(marks, { from, to }) {
  let free = Infinity;
  const shown = marks.filter(({ time }) => time >= from && time <= to).sort((a, b) => b.time - a.time);
  return shown.map((mark) => {
    if (mark.time > free) return { ...mark, label: "" };
    free = mark.time - LABEL_SHARE * (to - from);
    return mark;
  });
}
