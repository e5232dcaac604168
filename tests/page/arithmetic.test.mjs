// The page's arithmetic, with no browser: node --test tests/page/arithmetic.test.mjs

import assert from "node:assert/strict";
import { test } from "node:test";
import { highest, panned, roundLength, zoomed } from "../../src/http/page/chart.js";
import { isFound } from "../../src/http/page/filter.js";
import { bytes, cores, moment, percent, yamlLines } from "../../src/http/page/format.js";
import { labelled, resizes } from "../../src/http/page/marks.js";
import {
  meanWaits,
  overTheLast,
  roundTop,
  shareOf,
  spreadBack,
  waitForCpu,
  waitTraces,
} from "../../src/http/page/traces.js";

const axis = { from: 60_000, to: 120_000, step: 100, bounds: { from: 0, to: 150_000 } };
const seconds = ({ from, to }) => [Date.parse(from) / 1000, Date.parse(to) / 1000];
const steps = (points) => points.map((point, index) => ({ point, from: index * 1000, to: index * 1000 + 1000 }));

test("zooming holds its pivot still, and neither it nor panning leaves the bounds", () => {
  assert.deepEqual(seconds(zoomed(axis, 0.5, 110_000)), [85, 115]);
  assert.deepEqual(seconds(zoomed(axis, 9)), [0, 150]);
  assert.deepEqual(seconds(panned(axis, -0.5)), [30, 90]);
  assert.deepEqual(seconds(panned(axis, 2)), [90, 150]);
  assert.deepEqual(seconds(panned(axis, -2)), [0, 60]);
});

test("scales are round, and hold stacked areas and levels", () => {
  assert.equal(roundLength(axis, 5), 15_000);
  assert.equal(roundTop(140 * 2 ** 20, [1, 1.25, 1.5], 2), 160 * 2 ** 20);
  const traces = ["a", "b"].map((name) => ({ shape: "area", value: ({ point }) => point[name] }));
  const runs = [steps([{ a: 2, b: 3 }, { a: 4 }])];
  assert.equal(highest({ runs, traces, levels: [] }), 5);
  assert.equal(highest({ runs, traces, levels: [{ value: 8 }] }), 8);
});

test("a wait is a share of the time that was seen, less what a quota held", () => {
  const [whole, part] = steps([{ cpu_stall_seconds: 0.75, quota_stall_seconds: 0.25 }, { covered_seconds: 0.5 }]);
  assert.equal(shareOf(whole, waitForCpu(whole)), 0.5);
  assert.equal(shareOf(part, 0.25), 0.5);
  assert.equal(shareOf(part, waitForCpu(part)), null);
  assert.equal(meanWaits([whole, part], waitTraces([[whole, part]])), "mean 33% for a CPU");
  assert.deepEqual([299, 10].map(overTheLast), ["5-minute", "in 10 s:"]);
});

test("a wait is shared out over the time since it was last read, which is 8 s at most", () => {
  const shares = (waits) => {
    const run = steps(waits.map((waited) => ({ waited })));
    const spread = spreadBack([run], ({ point }) => point.waited);
    return run.map((step) => spread.get(step));
  };
  assert.deepEqual(shares([0, 0, 0, 3, 0.5, 0, null]), [0.75, 0.75, 0.75, 0.75, 0.5, 0, undefined]);
  assert.deepEqual(shares([...Array(9).fill(0), 4]), [0, 0, ...Array(8).fill(0.5)]);
});

test("a resize is marked within a run, and close marks share a label", () => {
  const limits = (values) => steps(values.map((cpu_limit_cores) => ({ cpu_limit_cores })));
  const found = resizes([limits([null, 1, 1, 2]), limits([4, 4])]);
  assert.deepEqual(found, [{ time: 3000, label: "Resize", style: "changed", chart: "CPU" }]);
  const marks = [10, 70, 108, 110].map((second) => ({ time: second * 1000, label: `${second}` }));
  assert.deepEqual(
    labelled(marks, axis).map(({ label }) => label),
    ["110", "", "70"],
  );
});

test("the filter takes what alerts and commands print", () => {
  const owner = { namespace: "shop", workload: { kind: "Deployment", name: "checkout" } };
  const finds = (filter) => isFound(filter, owner, ["checkout-7d9f-aaaaa", "OOM-killed", "envoy"]);
  const printed = ["checkout-7d9f-x2k4q", "envoy", "deploy/checkout -n shop", "OOM kill", "shop/checkout-1-b/envoy"];
  for (const filter of [...printed, '{namespace="shop", pod="checkout-1-b"}', ""]) assert.ok(finds(filter), filter);
  for (const filter of ["sts/checkout", "search-7d9f-x2k4q", "bank/checkout"]) assert.ok(!finds(filter), filter);
});

test("figures are written as the commands write them", () => {
  assert.deepEqual([3.125 * 2 ** 30, 2 ** 27, null].map(bytes), ["3.12 GiB", "128 MiB", "–"]);
  assert.deepEqual([0.25, 2.8].map(cores), ["250m", "2.8"]);
  assert.deepEqual([0.0004, 0.9999, 0.83].map(percent), ["<0.1%", "99.9%", "83%"]);
  assert.equal(moment(Date.parse("2026-03-01T04:05:06Z")), "1 Mar 2026 04:05:06 UTC");
});

test("a name stays text in the lines for a manifest", () => {
  const spec = { containers: [{ env: [{ value: "a\nb: c", name: "X" }], name: "no" }] };
  const lines = ["containers:", '  - name: "no"', "    env:", '      - name: "X"', '        value: "a\\nb: c"'];
  assert.deepEqual(yamlLines(spec), lines);
});
