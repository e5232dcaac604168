// A workload: the verdict, the evidence, the patch, and the timelines.

import { linkHere, parameter, workloadLink } from "./address.js";
import { changeBoxes, isAlike } from "./change.js";
import { comparisonSection } from "./comparison.js";
import { html } from "./dom.js";
import { plural } from "./format.js";
import {
  bullets,
  incidentList,
  incidentParameters,
  incidentTime,
  noIncidents,
  pill,
  prose,
  quiet,
  section,
} from "./parts.js";
import { timelines } from "./timelines.js";

/** @import { Finding, PodName, Replica, WorkloadView } from "./types" */

/** The replica whose verdict was last shown. It stays while it is as bad as any, so that the text holds still. */
let lastChosen = "";

/** @param {Replica[]} replicas */
function chosenReplica(replicas) {
  const [worst] = replicas;
  const usual = replicas.find((replica) => replica.name === lastChosen && isAlike(replica, worst)) ?? worst;
  lastChosen = usual?.name ?? "";
  return replicas.find((replica) => replica.name === parameter("pod")) ?? usual;
}

/** @param {Finding} finding */
const findingText = ({ severity, label, summary, consequences, evidence }) =>
  html(
    "div.finding",
    {},
    html("p.verdict", {}, pill(severity, label), " ", prose(summary)),
    consequences.map((text) => html("p.consequence", {}, prose(text))),
    bullets(evidence),
  );

/** @param {string} title @param {PodName[]} pods */
const neighbourLinks = (title, pods) =>
  pods.length > 0 &&
  html(
    "p.neighbours",
    {},
    title,
    pods.map(({ namespace, pod }, index) => [
      index ? ", " : " ",
      html("a", { href: workloadLink(namespace, { kind: "Pod", name: pod }) }, `${namespace}/${pod}`),
    ]),
  );

/** @param {WorkloadView} view @param {Replica} replica */
function verdictCard(view, replica) {
  const [worst] = replica.findings;
  const advice = replica.findings
    .filter((finding) => finding.severity === worst?.severity)
    .flatMap((finding) => finding.advice);
  const lesser = replica.findings.filter((finding) => finding.severity !== worst?.severity);
  const death = view.events.find(
    (event) => ["oom", "eviction"].includes(event.kind) && (event.pod ?? replica.name) === replica.name,
  );
  const unseen = [...replica.gaps, ...view.unread];
  const told = [
    view.replicas.length > 1 && replica.name && html("h2", {}, replica.name),
    replica.note && html("p.verdict", {}, replica.note),
    replica.findings.filter((finding) => !lesser.includes(finding)).map(findingText),
    death &&
      html(
        "p.death",
        {},
        html(
          "a",
          { href: linkHere(incidentParameters(death, view.stamp)) },
          `Zoom to the ${death.kind === "oom" ? "kill" : "eviction"} at ${incidentTime(death, view.stamp)}`,
        ),
      ),
    lesser.map((finding) => html("div.lesser", {}, findingText(finding), bullets(finding.advice))),
    neighbourLinks("What it lacked went above all to", replica.hurt_by),
    neighbourLinks("These pods wait for the CPU that it uses:", replica.hurts),
    replica.untested.length > 0 && [html("h3", {}, "Changed, not yet tested"), bullets(replica.untested)],
    replica.cured.length > 0 && [html("h3", {}, "Cured"), bullets(replica.cured)],
    unseen.length > 0 && html("div.unseen", {}, html("h3", {}, "Not seen"), bullets(unseen)),
  ];
  return html(
    `section.judgement.card.${worst?.severity ?? "none"}`,
    {},
    html("div.why", {}, told),
    advice.length > 0 && html("div.change", {}, html("h2", {}, "What to change"), bullets(advice)),
    changeBoxes(view, replica),
  );
}

/** @param {Replica} replica */
function figures({ name, sections }) {
  const cards = sections.map(({ title, fields }) =>
    html(
      "div.card",
      {},
      html("h3", {}, title),
      html(
        "dl",
        {},
        fields.map(([label, text]) => [html("dt", {}, label), html("dd", {}, text)]),
      ),
    ),
  );
  return cards.length > 0 && section(`Figures of ${name}`, html("div.columns", {}, cards));
}

/** @param {WorkloadView} view */
export function workloadPage(view) {
  const { workload, namespace, replicas, events, stamp } = view;
  const chosen = chosenReplica(replicas);
  // One with no name stands for the pods that could not be created.
  const made = replicas.filter((replica) => replica.name);
  const troubled = made.filter((replica) => replica.is_in_trouble).length;
  const pods =
    made.length > 1 && (troubled ? `${troubled} of ${made.length} pods in trouble` : plural(made.length, "pod"));
  const about = [`${workload.kind}${namespace ? ` in ${namespace}` : ""}`, pods].filter(Boolean).join(" · ");
  const asked = parameter("pod");
  return [
    html("div.title", {}, html("h1", {}, workload.name), quiet(about)),
    asked &&
      asked !== chosen?.name &&
      html("p.warning", {}, `The pod ${asked}, which this link names, is no longer known.`),
    chosen && verdictCard(view, chosen),
    chosen && made.length > 0 && [timelines(view, chosen), comparisonSection(view)],
    section(
      "Incidents",
      events.length
        ? incidentList(events, stamp, (event) => linkHere(incidentParameters(event, stamp)))
        : noIncidents(stamp),
    ),
    chosen && figures(chosen),
  ];
}
