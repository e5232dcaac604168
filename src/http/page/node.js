// The list of nodes, and one node: where its capacity went, who is evicted first, and Memory QoS.

import { linkTo, workloadLink } from "./address.js";
import { html } from "./dom.js";
import { bytes, cores, plural } from "./format.js";
import { workloadList } from "./overview.js";
import { bullets, incidentList, incidentParameters, meter, pill, prose, quiet, section, table } from "./parts.js";

/** @import { Amounts, NodeRow, NodeView, Overview } from "./types" */

/** @param {NodeRow} node */
function nodeState({ silence, capacity, in_trouble }) {
  if (silence) return [pill("problem", "No answer"), html("small", {}, " ", prose(silence))];
  if (!capacity) return pill("notice", "Asking…");
  if (capacity.is_under_pressure) return pill("problem", "Evicting");
  if (in_trouble) return pill("problem", `${plural(in_trouble, "pod")} in trouble`);
  return capacity.audit_findings ? pill("notice", "Memory QoS is off its settings") : pill("ok", "Fine");
}

/** @param {Overview} view */
export function nodesPage({ nodes }) {
  /** @param {NodeRow} node */
  const urgency = (node) => (node.silence ? 3 : node.capacity?.is_under_pressure ? 2 : node.in_trouble ? 1 : 0);
  const rows = nodes
    .toSorted((a, b) => urgency(b) - urgency(a))
    .map((node) => [
      html("a", { href: linkTo("node", { node: node.name }) }, node.name ?? "This node"),
      nodeState(node),
      node.capacity ? `${node.pods}` : "–",
      meter(node.capacity?.cpu_requested, "request"),
      meter(node.capacity?.cpu_used, "cpu"),
      meter(node.capacity?.memory_requested, "request"),
      meter(node.capacity?.memory_used, "anon"),
      bytes(node.capacity?.eviction_headroom_bytes),
    ]);
  const header = [
    "Node",
    "State",
    "Pods",
    "CPU requested",
    "CPU used",
    "Memory requested",
    "Memory used",
    "Until eviction",
  ];
  return [
    html(
      "div.title",
      {},
      html("h1", {}, plural(nodes.length, "node")),
      quiet("Shares are of what is allocatable to pods."),
    ),
    html("section", {}, table("Nodes", header, rows, 50)),
  ];
}

/** @param {{namespace: string | null, pod: string | null}} named */
const podLink = ({ namespace, pod }) =>
  html("a", { href: workloadLink(namespace, { kind: "Pod", name: pod ?? "" }) }, `${namespace}/${pod}`);

/** @param {NodeView["report"]} report @param {"cpu" | "memory"} resource */
function capacityCard(report, resource) {
  /** @param {Amounts} amounts */
  const amount = (amounts) => (resource === "cpu" ? cores(amounts.cpu_cores) : bytes(amounts.memory_bytes));
  const estimated = report.is_allocatable_estimated ? " (estimated)" : "";
  /** @type {[string, Amounts, Element?][]} */
  const lines = [
    ["Capacity", report.capacity],
    [`Reserved${estimated}`, report.reserved],
    [`Allocatable${estimated}`, report.allocatable],
    ["Requested", report.requested, meter(report.allocation_ratio[resource], "request")],
    [
      "Used by pods",
      report.used_by_pods,
      meter(report.utilisation_ratio[resource], resource === "cpu" ? "cpu" : "anon"),
    ],
    ["Used by the system", report.used_by_system],
  ];
  const entries = lines.map(([label, amounts, share]) => [
    html("dt", {}, label),
    html("dd", {}, html("b", {}, amount(amounts)), share),
  ]);
  return html("div.capacity.card", {}, html("h3", {}, resource === "cpu" ? "CPU" : "Memory"), html("dl", {}, entries));
}

/** @param {NodeView["report"]} report */
function evictionOrder(report) {
  const {
    eviction_headroom_bytes: headroom,
    memory_available_bytes: available,
    eviction_threshold_bytes: threshold,
  } = report;
  const rows = report.eviction_order.map((pod, index) => [
    [html("span.rank", {}, `${index + 1}`), podLink(pod)],
    bytes(pod.working_set_bytes),
    bytes(pod.request_bytes),
    (pod.excess_bytes ?? 0) > 0 ? html("b.over", {}, `+${bytes(pod.excess_bytes)}`) : bytes(pod.excess_bytes),
    `${pod.priority}`,
    pod.qos_class,
  ]);
  return section(
    "Eviction order",
    quiet(
      available !== null &&
        threshold !== null &&
        `${bytes(available)} is available, and the threshold is ${bytes(threshold)}. `,
      headroom !== null && headroom >= 0 && `Pods can take ${bytes(headroom)} more before the kubelet evicts. `,
      "Those above their request go first, then lower priority, then larger excess.",
      report.never_evicted.length > 0 &&
        ` It never evicts ${plural(report.never_evicted.length, "static or critical pod")}.`,
    ),
    table("Eviction order", ["Pod", "Working set", "Request", "Excess", "Priority", "QoS class"], rows),
  );
}

/** @param {NodeView} view */
function memoryQos({ report, memory_qos: settings, audit }) {
  const { containers } = report.memory_qos;
  const set = containers.filter((files) => files.min_bytes || files.low_bytes || files.high_bytes);
  const rows = set.map((files) => [
    [podLink(files), ` ${files.container ?? ""}`],
    ...[files.min_bytes, files.low_bytes, files.high_bytes, files.max_bytes, files.usage_bytes].map(bytes),
  ]);
  const outcome = `${plural(audit.length, "finding")} in ${plural(containers.length, "container")}`;
  return section(
    "Memory QoS",
    html(
      "div.card",
      {},
      html("p", {}, pill(audit.length ? "notice" : "ok", outcome), ` The files show ${settings}.`),
      bullets(audit),
    ),
    rows.length > 0 && table("Memory QoS", ["Container", "min", "low", "high", "max", "Usage"], rows),
  );
}

/** @param {NodeView} view */
export function nodePage(view) {
  const { report, warnings, events, stamp } = view;
  const idle = report.idle_requests.map((pod) => [
    podLink(pod),
    `${cores(pod.idle.cpu_cores)} of ${cores(pod.requested.cpu_cores)}`,
    `${bytes(pod.idle.memory_bytes)} of ${bytes(pod.requested.memory_bytes)}`,
  ]);
  const services = report.system_services.map(({ cgroup, used }) => [
    html("a", { href: linkTo("service", { node: report.node, cgroup }) }, cgroup),
    cores(used.cpu_cores),
    bytes(used.memory_bytes),
  ]);
  const incidents = incidentList(events, stamp, (event) =>
    linkTo("service", { node: report.node, cgroup: event.cgroup, ...incidentParameters(event, stamp) }),
  );
  return [
    html(
      "div.title",
      {},
      html("h1", {}, report.node ?? "This node"),
      quiet(report.kernel ? `Node · Linux ${report.kernel}` : "Node"),
    ),
    warnings.map((warning) => html("p.warning", {}, prose(warning))),
    view.troubled.length > 0 && section("In trouble on this node", workloadList("trouble", view.troubled)),
    section(
      "Where the capacity went",
      html("div.columns", {}, capacityCard(report, "cpu"), capacityCard(report, "memory")),
    ),
    idle.length > 0 &&
      section(
        "Requested and idle",
        quiet("Over the last minute or so."),
        table("Idle requests", ["Pod", "Idle CPU", "Idle memory"], idle, 5),
      ),
    report.eviction_order.length > 0 && evictionOrder(report),
    report.memory_qos.containers.length > 0 && memoryQos(view),
    services.length > 0 &&
      section("System services", table("System services", ["Cgroup", "CPU", "Working set"], services)),
    events.length > 0 && section("Incidents of system services", incidents),
  ];
}
