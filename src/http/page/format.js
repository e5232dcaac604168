// Numbers and times in words. The units are written as src/model/text.rs writes them.

const UNKNOWN = "–";
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
export const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];

/** @param {number | null | undefined} value */
export function bytes(value) {
  if (value == null) return UNKNOWN;
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(Math.abs(value), 1)) / 10), units.length - 1);
  const scaled = value / 1024 ** power;
  const decimals = Math.abs(scaled) >= 100 || Number.isInteger(scaled) ? 0 : Math.abs(scaled) >= 10 ? 1 : 2;
  // Sizes are often exact ties, such as 3.125 GiB, which Rust rounds to even and `toFixed` rounds up.
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return `${scaled.toLocaleString("en", { ...digits, roundingMode: "halfEven", useGrouping: false })} ${units[power]}`;
}

/** @param {number | null | undefined} value */
export function cores(value) {
  if (value == null) return UNKNOWN;
  const milli = Math.round(value * 1000);
  return milli > 0 && milli < 1000 ? `${milli}m` : `${Number(value.toFixed(2))}`;
}

/** @param {number | null | undefined} ratio */
export function percent(ratio) {
  if (ratio == null) return UNKNOWN;
  const share = ratio * 100;
  if (share > 0 && share < 0.1) return "<0.1%";
  if (share > 99 && share < 100) return `${Math.min(share, 99.9).toFixed(1)}%`;
  return `${Number(share.toFixed(share < 10 ? 1 : 0))}%`;
}

/** @param {number} ms */
export function length(ms) {
  if (ms < SECOND) return `${Math.round(ms)} ms`;
  if (ms < 2 * MINUTE) return `${Math.round(ms / SECOND)} s`;
  if (ms < 2 * HOUR) return `${Math.round(ms / MINUTE)} min`;
  return ms < 2 * DAY ? `${Math.round(ms / HOUR)} h` : `${Math.round(ms / DAY)} days`;
}

/** @param {number} number @param {string} noun */
export const plural = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** Like every time here and in the commands, in UTC. @param {number} unixMs */
export const date = (unixMs) => `${new Date(unixMs).getUTCDate()} ${MONTHS[new Date(unixMs).getUTCMonth()]}`;

/** @param {number} unixMs @param {number} precisionMs */
export const clock = (unixMs, precisionMs = SECOND) =>
  new Date(unixMs).toISOString().slice(11, precisionMs < SECOND ? 21 : precisionMs < MINUTE ? 19 : 16);

/** @param {number} unixMs */
export const moment = (unixMs) => `${date(unixMs)} ${new Date(unixMs).getUTCFullYear()} ${clock(unixMs)} UTC`;

/** A patch of a pod's spec as YAML. Every value is quoted, so that it stays text. @param {unknown} value @returns {string[]} */
export function yamlLines(value) {
  /** @param {string[]} lines @param {string} first */
  const indented = (lines, first) => lines.map((line, index) => `${index ? "  " : first}${line}`);
  if (Array.isArray(value)) return value.flatMap((item) => indented(yamlLines(item), "- "));
  const entries = Object.entries(value ?? {}).sort(([a], [b]) => Number(b === "name") - Number(a === "name"));
  return entries.flatMap(([key, inner]) =>
    inner && typeof inner === "object"
      ? [`${key}:`, ...indented(yamlLines(inner), "  ")]
      : [`${key}: ${JSON.stringify(inner)}`],
  );
}
