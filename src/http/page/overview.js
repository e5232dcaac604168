// The first view: what is wrong now, worst first.

import { adjust, linkTo, parameter, workloadLink } from "./address.js";
import { html } from "./dom.js";
import { isFound } from "./filter.js";
import { bytes, moment, plural } from "./format.js";
import {
  firstOf,
  INCIDENT_LABELS,
  incidentList,
  incidentParameters,
  noIncidents,
  pill,
  prose,
  quiet,
  section,
} from "./parts.js";

/** @import { NodeRow, Overview, Row } from "./types" */

/** A row passes its neighbour only once it loses this many more percent of its time. */
const OVERTAKING_PERCENT = 4;

/** Each row's place when the list was last drawn. @type {Map<string, number>} */
let places = new Map();

/** @param {Row} row */
const rowKey = (row) => `${row.namespace}/${row.workload.kind}/${row.workload.name}`;

/** The server's order, except that rows which are about as bad stay where they were. @param {Row[]} rows */
function steadied(rows) {
  const kinds = Map.groupBy(
    rows,
    ({ in_trouble, severity, rank }) =>
      `${in_trouble > 0} ${severity} ${rank.is_long_finished} ${rank.is_only_slow} ${rank.verdict}`,
  );
  const ordered = [...kinds.values()].flatMap((alike) => {
    /** @type {Row[]} */
    const list = [];
    for (const row of alike.toSorted(
      (a, b) => (places.get(rowKey(a)) ?? rows.length) - (places.get(rowKey(b)) ?? rows.length),
    )) {
      const margin = places.has(rowKey(row)) ? OVERTAKING_PERCENT : 1;
      const passed = list.findIndex((other) => other.rank.unhindered_percent - row.rank.unhindered_percent >= margin);
      list.splice(passed < 0 ? list.length : passed, 0, row);
    }
    return list;
  });
  places = new Map(ordered.map((row, place) => [rowKey(row), place]));
  return ordered;
}

/** @param {string} name @param {Row[]} rows */
export function workloadList(name, rows) {
  const [shown, more] = firstOf(name, rows, 25);
  const links = shown.map((row) => {
    const pods = row.in_trouble && row.pods > 1 ? `${row.in_trouble} of ${row.pods} pods` : plural(row.pods, "pod");
    return html(
      "a.row.workload",
      { href: workloadLink(row.namespace, row.workload), "data-key": rowKey(row) },
      html("span", {}, pill(row.in_trouble ? "problem" : "notice", row.label)),
      html(
        "span.name",
        {},
        html("b", {}, row.workload.name),
        html("small", {}, [row.namespace, row.workload.kind, pods].filter(Boolean).join(" · ")),
      ),
      html("span", {}, prose(row.summary)),
    );
  });
  return [html("div.rows.card", {}, links), more];
}

/** @param {NodeRow} node */
const evictingRow = ({ name, capacity }) =>
  html(
    "a.row.workload",
    { href: linkTo("node", { node: name }), "data-key": name },
    html("span", {}, pill("problem", "Evicting")),
    html("span.name", {}, html("b", {}, name ?? "This node"), html("small", {}, "Node")),
    html(
      "span",
      {},
      `It is ${bytes(-(capacity?.eviction_headroom_bytes ?? 0))} past its eviction threshold, so the kubelet evicts pods from it.`,
    ),
  );

/** @param {Row[]} rows @param {Row[]} all */
function fineList(rows, all) {
  /** @param {Row} row */
  const victimsOf = (row) =>
    all
      .filter(({ starved_by: by }) => by?.namespace === row.namespace && by?.pod === row.pod)
      .map(({ workload }) => workload.name);
  const [shown, more] = firstOf("fine", rows, 48);
  const links = shown.map((row) =>
    html(
      "a.chip.card",
      { href: workloadLink(row.namespace, row.workload), "data-key": rowKey(row) },
      html("b", {}, row.workload.name),
      html("small", {}, [row.namespace, plural(row.pods, "pod"), row.label].filter(Boolean).join(" · ")),
      victimsOf(row).length > 0 && html("small.hurts", {}, `Takes CPU from ${victimsOf(row).join(", ")}`),
    ),
  );
  return [html("div.chips", {}, links), more];
}

/** Only what was seen is called fine. @param {Overview} view @param {boolean} isStale */
function headline({ workloads, nodes, is_whole, is_filling }, isStale) {
  const evicting = nodes.filter((node) => node.capacity?.is_under_pressure).length;
  if (evicting) return html("h1", {}, `${plural(evicting, "node")} ${evicting === 1 ? "is" : "are"} evicting pods`);
  const troubled = workloads.filter((row) => row.in_trouble).length;
  if (troubled)
    return html(
      "h1",
      {},
      `${troubled} of ${plural(workloads.length, "workload")} ${troubled === 1 ? "is" : "are"} in trouble`,
    );
  if (is_filling) return html("h1", {}, "Asking the agents…");
  if (workloads.length === 0)
    return html("h1", {}, nodes.some((node) => node.capacity) ? "No pods were found" : "No agent has answered");
  if (isStale) return html("h1", {}, "Its present state is not known");
  return is_whole ? html("h1.ok", {}, "Nothing is wrong") : html("h1", {}, "No trouble in what was seen");
}

/** @param {Overview} view */
function coverage({ workloads, nodes, namespace, stamp, is_filling }) {
  const heard = nodes.filter((node) => node.capacity).length;
  const pods = plural(
    workloads.reduce((sum, row) => sum + row.pods, 0),
    "pod",
  );
  const where =
    heard < nodes.length
      ? `${heard} of ${plural(nodes.length, "node")}${is_filling ? " so far" : ""}`
      : plural(heard, "node");
  return quiet(
    `${pods}${namespace ? ` in ${namespace}` : ""}, from `,
    html("a", { href: linkTo("nodes") }, where),
    stamp.since && `, watched since ${moment(Date.parse(stamp.since))}`,
  );
}

/** @param {Overview} view @param {boolean} isStale */
export function overviewPage(view, isStale) {
  const filter = parameter("filter") ?? "";
  const rows = view.workloads.filter((row) =>
    isFound(filter, row, [row.pod, row.label, row.verdict, ...row.containers]),
  );
  const evicting = view.nodes.filter((node) => node.capacity?.is_under_pressure);
  const troubled = steadied(rows.filter((row) => row.in_trouble));
  const notable = rows.filter((row) => !row.in_trouble && row.severity !== "ok");
  const fine = rows.filter((row) => !row.in_trouble && row.severity === "ok");
  const events = view.events.filter((event) =>
    isFound(filter, event, [event.pod, event.container, INCIDENT_LABELS[event.kind]]),
  );
  const search = html("input", {
    type: "search",
    id: "filter",
    value: filter,
    placeholder: "Filter by name or verdict",
    "aria-label": "Filter by name or verdict",
    oninput: (event) => adjust({ filter: /** @type {HTMLInputElement} */ (event.target).value }),
  });
  const incidents = incidentList(events, view.stamp, (event) =>
    event.workload
      ? workloadLink(event.namespace, event.workload, incidentParameters(event, view.stamp))
      : linkTo("nodes"),
  );
  const none = view.events.length
    ? quiet(`None of the latest ${view.events.length} matches the filter.`)
    : noIncidents(view.stamp);
  return [
    html("div.bar", {}, html("div.title.stacked", {}, headline(view, isStale), coverage(view)), search),
    filter && rows.length === 0 && quiet("No workload matches the filter."),
    evicting.length > 0 && html("section.evicting", {}, html("div.rows.card", {}, evicting.map(evictingRow))),
    troubled.length > 0 &&
      html("section.trouble", { "aria-label": "In trouble, worst first" }, workloadList("trouble", troubled)),
    notable.length > 0 && section("Worth knowing", workloadList("notable", notable)),
    fine.length > 0 && section(isStale ? "Fine when last seen" : "Fine", fineList(fine, view.workloads)),
    section(
      "Latest incidents",
      events.length ? incidents : none,
      view.has_earlier_events && quiet("Earlier ones are in each workload's view."),
    ),
  ];
}
