// Elements and charts. Data enters the document only as text nodes, never as markup.

const CHART = { width: 440, height: 92, left: 50, top: 9, bottom: 76 };

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function bytes(value) {
  if (value == null) return "–";
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(Math.abs(value), 1)) / 10), units.length - 1);
  const scaled = value / 1024 ** power;
  return `${Math.abs(scaled) >= 100 ? Math.round(scaled) : Number(scaled.toPrecision(3))} ${units[power]}`;
}

function cores(value) {
  if (value == null) return "–";
  const milli = Math.round(value * 1000);
  return milli > 0 && milli < 1000 ? `${milli}m` : `${Number(value.toFixed(2))}`;
}

const timeOfDay = (unixMs) => new Date(unixMs).toISOString().slice(11, 19);

// A trace is {name, style, value(point), isFilled}; a series has points with unix_ms.
function chart({ title, traces, series, start, end, format, floor, kills = [], stalls = [] }) {
  const drawn = traces
    .map((trace) => ({ ...trace, pieces: series.map((run) => piece(run, trace, start, end)).filter((p) => p.length) }))
    .filter((trace) => trace.pieces.length);
  const top = drawn.flatMap((trace) => trace.pieces.flat()).reduce((high, [, value]) => Math.max(high, value), floor);
  const x = (time) => (CHART.left + ((time - start) / (end - start)) * (CHART.width - CHART.left - 5)).toFixed(1);
  const y = (value) => (CHART.bottom - (value / top) * (CHART.bottom - CHART.top)).toFixed(1);
  const label = (text, atX, atY, anchor) => shape("text", { x: atX, y: atY, "text-anchor": anchor }, text);
  const svg = shape(
    "svg",
    { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": `${title}, up to ${format(top)}` },
    shape("path", { class: "axis", d: `M${CHART.left} ${CHART.top}V${CHART.bottom}H${x(end)}` }),
    label(format(top), CHART.left - 5, CHART.top + 4, "end"),
    label("0", CHART.left - 5, CHART.bottom, "end"),
    label(timeOfDay(start), CHART.left, CHART.height - 3, "start"),
    label(timeOfDay(end), x(end), CHART.height - 3, "end"),
  );
  for (const trace of drawn) {
    for (const points of trace.pieces) {
      const line = `M${points.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}`;
      if (trace.isFilled) {
        svg.append(shape("path", { class: `area ${trace.style}`, d: `${line}V${CHART.bottom}H${x(points[0][0])}Z` }));
      }
      svg.append(shape("path", { class: trace.style, d: line }));
    }
  }
  const ticks = stalls.filter((time) => time >= start && time <= end).map((time) => `M${x(time)} ${CHART.top - 2}v-5`);
  if (ticks.length) svg.append(shape("path", { class: "stall", d: ticks.join("") }, shape("title", {}, "Stalled by a CPU quota")));
  for (const time of kills.filter((time) => time >= start && time <= end)) {
    const mark = { class: "kill", d: `M${x(time)} ${CHART.top}l-4 -7h8Z` };
    svg.append(shape("path", mark, shape("title", {}, `OOM kill at ${timeOfDay(time)}`)));
  }
  return element("figure", "", caption(title, drawn, format, svg, [start, end]), svg);
}

function piece(run, trace, start, end) {
  return run.points
    .map((point) => [point.unix_ms, trace.value(point)])
    .filter(([time, value]) => value != null && time >= start && time <= end);
}

// The legend, which shows the values under the pointer.
function caption(title, traces, format, svg, [start, end]) {
  const node = element("figcaption", "");
  const show = (time) => {
    const entry = (trace) => {
      const distance = ([at]) => Math.abs(at - time);
      const nearest = time && trace.pieces.flat().reduce((a, b) => (distance(a) <= distance(b) ? a : b));
      const isNear = nearest && distance(nearest) < (end - start) / 40;
      return element("span", trace.style, isNear ? `${trace.name} ${format(nearest[1])}` : trace.name);
    };
    node.replaceChildren(element("b", "", time ? timeOfDay(time) : title), ...traces.toReversed().map(entry));
  };
  svg.addEventListener("pointermove", (event) => {
    const share = ((event.offsetX / svg.clientWidth) * CHART.width - CHART.left) / (CHART.width - CHART.left - 5);
    show(start + Math.min(Math.max(share, 0), 1) * (end - start));
  });
  svg.addEventListener("pointerleave", () => show(null));
  show(null);
  return node;
}

function cpuChart(series, start, end) {
  const stalls = series.flatMap((run) => run.points.filter((point) => point.quota_stall_seconds > 0).map((point) => point.unix_ms));
  const traces = [
    { name: "limit", style: "limit", value: (point) => point.cpu_limit_cores },
    { name: "peak", style: "cache", value: (point) => point.cpu_peak_cores },
    { name: "used", style: "cpu", value: (point) => point.cpu_cores, isFilled: true },
  ];
  return chart({ title: "CPU", traces, series, start, end, format: cores, floor: 0.01, stalls });
}

function memoryChart(series, start, end, kills) {
  const traces = [
    { name: "limit", style: "limit", value: (point) => point.memory_max_bytes },
    { name: "with cache", style: "cache", value: (point) => point.usage_peak_bytes },
    { name: "working set", style: "memory", value: (point) => point.working_set_peak_bytes, isFilled: true },
  ];
  return chart({ title: "Memory", traces, series, start, end, format: bytes, floor: 2 ** 20, kills });
}

// An OOM incident carries its own last minute, which outlasts the container's samples.
function oomChart(incident) {
  const time = Date.parse(incident.start);
  // It has a point only where memory changed, so each level is held until shortly before the next.
  const held = incident.oom.timeline.flatMap((point, index, all) => {
    const until = (all[index + 1]?.offset_seconds ?? -Infinity) - 1;
    return until > point.offset_seconds ? [point, { ...point, offset_seconds: until }] : [point];
  });
  const points = held.map((point) => ({
    unix_ms: time + point.offset_seconds * 1000,
    usage_peak_bytes: point.usage_bytes,
    working_set_peak_bytes: point.working_set_bytes,
    memory_max_bytes: incident.cause.endsWith("-limit") ? incident.oom.limit_bytes : null,
  }));
  const start = Math.min(time - 1000, points[0]?.unix_ms ?? time);
  return memoryChart([{ points }], start, Math.max(time, points.at(-1)?.unix_ms ?? time), [time]);
}
