// The change to make, as commands and as lines for a manifest.

import { html } from "./dom.js";
import { plural, yamlLines } from "./format.js";
import { copyButton, prose, quiet } from "./parts.js";

/** @import { Replica, WorkloadView } from "./types" */

/** @param {Replica} one @param {Replica | undefined} other */
export const isAlike = (one, other) =>
  one.is_in_trouble === other?.is_in_trouble && one.findings[0]?.label === other.findings[0]?.label;

/** @param {string} title @param {string} text */
const commandBox = (title, text, kind = "command") =>
  html(
    `div.${kind}.box`,
    { "data-key": title },
    html(
      "div.bar",
      {},
      html("h4", {}, title),
      copyButton("Copy", title, () => text),
    ),
    html("pre", { tabindex: 0 }, text),
  );

/** @param {WorkloadView} view @param {Replica} chosen */
function patches({ replicas, workload }, chosen) {
  if (!chosen.commands) return null;
  const { obstacle, caution, no_template, replace } = chosen.commands;
  // All replicas get the template, so one that was sized for a lighter replica would leave the worst short.
  const worst = replicas.find((replica) => replica.commands?.template && isAlike(replica, chosen)) ?? chosen;
  const { template, spec } = worst.commands ?? chosen.commands;
  const patched = chosen.is_in_trouble ? replicas.filter((replica) => replica.is_in_trouble) : [chosen];
  const resizes = [...new Set(patched.flatMap((replica) => replica.commands?.resize ?? []))].sort();
  const needsReplacing = replace && !chosen.commands.resize;
  const lasting = `${resizes.length ? "Make it last in" : "Change"} the ${workload.kind}${replace ? "" : ", which replaces its pods"}`;
  const notes = [
    caution,
    obstacle && `It cannot be resized in place, since ${obstacle}.`,
    no_template,
    worst !== chosen && `The ${workload.kind}'s patch is sized for ${worst.name}, which is worse off.`,
  ];
  return [
    resizes.length > 0 && commandBox(`Resize ${plural(resizes.length, "running pod")} in place`, resizes.join("\n")),
    template && commandBox(lasting, template),
    needsReplacing && commandBox("Replace the pod, which its controller does not do", replace),
    commandBox("For the pod's spec in your manifest", yamlLines(spec).join("\n"), "manifest"),
    notes.map((note) => note && quiet(prose(note))),
  ];
}

/** @param {WorkloadView} view @param {Replica} chosen */
export function changeBoxes(view, chosen) {
  const boxes = [
    chosen.undo && commandBox("Go back to the revision before", chosen.undo),
    chosen.other_commands.length > 0 && commandBox("Make room for its pods", chosen.other_commands.join("\n")),
    patches(view, chosen),
  ];
  return boxes.some(Boolean) && html("div.patches", {}, boxes);
}
