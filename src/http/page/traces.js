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
  { name: "anonymous", style: "anon", shape: "area", value: ({ point }) => point.split?.anon_bytes },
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

/** @type {Trace[]} */
const WAIT_TRACES = [
  { name: "for a CPU", style: "stall", shape: "line", value: (step) => shareOf(step, waitForCpu(step)) },
  {
    name: "for memory",
    style: "working-set",
    shape: "line",
    value: (step) => shareOf(step, step.point.memory_stall_seconds),
  },
  { name: "for I/O", style: "kernel", shape: "line", value: (step) => shareOf(step, step.point.io_stall_seconds) },
];

/** @param {Step[]} steps */
export function meanWaits(steps) {
  const whole = steps.reduce((sum, step) => sum + secondsSeen(step), 0);
  const means = WAIT_TRACES.map(({ name, value }) => ({
    name,
    share: steps.reduce((sum, step) => sum + (value(step) ?? 0) * secondsSeen(step), 0) / whole,
  }));
  const told = means.filter(({ share }) => share >= 0.01).map(({ name, share }) => `${percent(share)} ${name}`);
  return told.length ? `of the time shown, ${told.join(", ")}` : "";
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

/** The time that a lane's figures are of. @param {number} seconds */
export const overTheLast = (seconds) => (seconds > 290 ? "5-minute" : `in ${length(seconds * SECOND)}:`);

/**
 * Those that show a finding come first.
 * @param {Lane} lane @param {Step[][]} runs @param {{kills: Incident[], marks: Mark[], tried: number | null}} known @param {Axis} axis
 * @returns {Chart[]}
 */
export function chartsOf(lane, runs, { kills, marks, tried }, axis) {
  /** @param {Incident} kill */
  const isSampled = (kill) =>
    runs.flat().some((step) => Math.abs(step.to - Date.parse(kill.start)) <= step.to - step.from + SECOND);
  const unsampled = kills.filter((kill) => !lane.is_total && !isSampled(kill)).map((kill) => leadUp(kill, axis));
  const over = overTheLast(lane.seconds);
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
    Waits: { figure: meanWaits(runs.flat()), traces: WAIT_TRACES, format: percent, roundUp: () => 1 },
    Processes: {
      traces: PROCESS_TRACES,
      format: (value) => `${value}`,
      roundUp: (value) => 2 * Math.ceil(roundTop(Math.max(value, 2), [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8], 10) / 2),
    },
  };
  /** @type {ChartName[]} */
  const usual = lane.is_total ? [] : ["CPU", "Memory"];
  return [...new Set([...lane.exhibits, ...usual])].map((title) => ({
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
