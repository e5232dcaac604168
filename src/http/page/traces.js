// What each chart of a lane draws.

import { bytes, cores, length, percent, SECOND } from "./format.js";

/** @import { Axis } from "./chart.js" */
/** @import { Chart, ChartName, Incident, Lane, Level, Mark, Step, Trace } from "./types" */

/** @param {Step} step */
const secondsSeen = ({ point, from, to }) => point.covered_seconds ?? (to - from) / SECOND;

/** @param {Step} step @param {number | null | undefined} seconds */
export const shareOf = (step, seconds) => seconds && Math.min(seconds / secondsSeen(step), 1);

/** @type {Trace[]} */
const CPU_TRACES = [
  { name: "used", style: "cpu", shape: "area", value: ({ point }) => point.cpu_cores },
  { name: "peak", style: "cpu-peak", shape: "line", value: ({ point }) => point.cpu_peak_cores },
  {
    name: "stalled",
    style: "stall",
    shape: "marks",
    value: (step) => shareOf(step, step.point.quota_stall_seconds),
    format: percent,
  },
  { name: "limit", style: "limit", shape: "line", value: ({ point }) => point.cpu_limit_cores },
];

/** @type {Trace[]} */
const MEMORY_TRACES = [
  // It is 0 only once every process has gone, which says nothing of the step in which they died.
  { name: "anonymous", style: "anon", shape: "area", value: ({ point }) => point.split?.anon_bytes || null },
  { name: "tmpfs", style: "shmem", shape: "area", value: ({ point }) => point.split?.shmem_bytes },
  { name: "kernel", style: "kernel", shape: "area", value: ({ point }) => point.split?.kernel_bytes },
  { name: "sockets", style: "socket", shape: "area", value: ({ point }) => point.split?.socket_bytes },
  { name: "cache", style: "cache", shape: "area", value: ({ point }) => point.split?.cache_bytes },
  { name: "working set", style: "working-set", shape: "line", value: ({ point }) => point.working_set_peak_bytes },
  { name: "limit", style: "limit", shape: "line", value: ({ point }) => point.memory_max_bytes },
];

/** The kernel counts the time that a quota holds it as a wait for a CPU too. @param {Step} step */
export const waitForCpu = ({ point }) =>
  point.cpu_stall_seconds == null ? null : Math.max(point.cpu_stall_seconds - (point.quota_stall_seconds ?? 0), 0);

/** The agent reads an active cgroup's pressure at least this often. */
const LONGEST_UNREAD_MS = 8 * SECOND;

/**
 * A wait lands in the step in which it was read, so it is shared out over the steps since the read before.
 * @param {Step[][]} runs @param {(step: Step) => number | null | undefined} waited
 * @returns {Map<Step, number>} the share of each step
 */
export function spreadBack(runs, waited) {
  const shares = new Map();
  for (const run of runs) {
    /** @type {Step[]} */
    let unread = [];
    for (const step of run) {
      const seconds = waited(step);
      if (seconds == null) continue;
      unread = [...unread.filter(({ from }) => step.to - from <= LONGEST_UNREAD_MS), step];
      const share = Math.min(seconds / unread.reduce((sum, step) => sum + secondsSeen(step), 0), 1);
      for (const earlier of seconds ? unread : [step]) shares.set(earlier, share);
      if (seconds) unread = [];
    }
  }
  return shares;
}

/** @param {Step[][]} runs @returns {Trace[]} */
export function waitTraces(runs) {
  /** @param {string} name @param {string} style @param {Trace["value"]} waited @returns {Trace} */
  const trace = (name, style, waited) => {
    const shares = spreadBack(runs, waited);
    return { name, style, shape: "line", value: (step) => shares.get(step) };
  };
  return [
    trace("for a CPU", "stall", waitForCpu),
    trace("for memory", "working-set", ({ point }) => point.memory_stall_seconds),
    trace("for I/O", "kernel", ({ point }) => point.io_stall_seconds),
  ];
}

/** @param {Step[]} steps @param {Trace[]} traces */
export function meanWaits(steps, traces) {
  const whole = steps.reduce((sum, step) => sum + secondsSeen(step), 0);
  const means = traces.map(({ name, value }) => ({
    name,
    share: steps.reduce((sum, step) => sum + (value(step) ?? 0) * secondsSeen(step), 0) / whole,
  }));
  const largestFirst = means.filter(({ share }) => share >= 0.01).sort((a, b) => b.share - a.share);
  const told = largestFirst.map(({ name, share }) => `${percent(share)} ${name}`);
  return told.length ? `mean ${told.join(", ")}` : "";
}

/** @type {Trace[]} */
const PROCESS_TRACES = [{ name: "with threads", style: "kernel", shape: "area", value: ({ point }) => point.pids }];

/** A kill carries its own last minute, for when the samples are gone. @param {Incident} kill @param {Axis} axis @returns {Step[]} */
function leadUp({ lead_up: points }, axis) {
  const steps = points.map(([from, value], index) => {
    const to = points[index + 1]?.[0] ?? from + axis.step;
    return { from, to, point: { unix_ms: to, working_set_peak_bytes: value } };
  });
  return steps.filter((step) => step.to > axis.from && step.from < axis.to);
}

/** @param {number} value @param {number[]} steps @param {number} base */
export function roundTop(value, steps, base) {
  const unit = base ** Math.floor(Math.log(value) / Math.log(base));
  return unit * (steps.find((step) => unit * step >= value * 0.98) ?? base);
}

/** @param {string} name @param {string} style @param {number | null} value @returns {Level[]} */
const levelAt = (name, style, value) => (value ? [{ name, style, value }] : []);

/** @type {ChartName[]} */
const USUAL_CHARTS = ["CPU", "Memory"];

/** The time that a lane's figures are of. @param {number} seconds */
export const overTheLast = (seconds) => (seconds > 290 ? "5-minute" : `in ${length(seconds * SECOND)}:`);

/**
 * Those of `order` come first, and then those that show a finding.
 * @param {Lane} lane @param {Step[][]} runs
 * @param {{kills: Incident[], marks: Mark[], tried: number | null, order: ChartName[]}} known @param {Axis} axis
 * @returns {Chart[]}
 */
export function chartsOf(lane, runs, { kills, marks, tried, order }, axis) {
  /** @param {Incident} kill */
  const isSampled = (kill) =>
    runs.flat().some((step) => Math.abs(step.to - Date.parse(kill.start)) <= step.to - step.from + SECOND);
  const unsampled = kills.filter((kill) => !lane.is_total && !isSampled(kill)).map((kill) => leadUp(kill, axis));
  const over = overTheLast(lane.seconds);
  const titles = [...new Set([...order, ...lane.exhibits, ...(lane.is_total ? [] : USUAL_CHARTS)])];
  const waits = titles.includes("Waits") ? waitTraces(runs) : [];
  /** @type {Record<ChartName, Pick<Chart, "traces" | "format" | "roundUp"> & Partial<Chart>>} */
  const all = {
    CPU: {
      figure: lane.mean_cores === null ? "" : `${over} mean ${cores(lane.mean_cores)}`,
      traces: CPU_TRACES,
      levels: [...levelAt("request", "request", lane.requests.cpu_cores), ...levelAt("tried", "tried", tried)],
      format: cores,
      roundUp: (value) => roundTop(Math.max(value, 0.01), [1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8], 10),
    },
    Memory: {
      figure: lane.peak_bytes === null ? "" : `${over} peak ${bytes(lane.peak_bytes)}`,
      runs: [...unsampled, ...runs],
      traces: MEMORY_TRACES,
      levels: levelAt("request", "request", lane.requests.memory_bytes),
      format: bytes,
      roundUp: (value) => roundTop(Math.max(value, 2 ** 20), [1, 1.25, 1.5], 2),
    },
    Waits: { figure: meanWaits(runs.flat(), waits), traces: waits, format: percent, roundUp: () => 1 },
    Processes: {
      traces: PROCESS_TRACES,
      format: (value) => `${value}`,
      roundUp: (value) => 2 * Math.ceil(roundTop(Math.max(value, 2), [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8], 10) / 2),
    },
  };
  return titles.map((title) => ({
    title,
    figure: "",
    runs,
    ...all[title],
    isExhibit: lane.exhibits.includes(title),
    levels: [
      ...(all[title].levels ?? []),
      ...lane.bounds.filter((bound) => bound.chart === title).map((bound) => ({ ...bound, style: "bound" })),
    ],
    marks: marks.filter((mark) => (mark.chart ?? title) === title),
  }));
}
