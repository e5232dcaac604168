// See ../README.md for what a request does.
const http = require("node:http");
const v8 = require("node:v8");

const CHUNK_KIB = 16;
/** @returns {number[]} */
const chunk = () => new Array(CHUNK_KIB * 128).fill(0);
console.log(`heap ${Math.floor(v8.getHeapStatistics().heap_size_limit / 2 ** 20)} MiB`);
const live = Array.from({ length: (Number(process.env.LIVE_MIB) * 1024) / CHUNK_KIB }, chunk);
/** @type {{garbage: number[], leaked: number[][]}} */
const kept = { garbage: [], leaked: [] };

let collections = 0;
new (require("node:perf_hooks").PerformanceObserver)((list) => {
  collections += list.getEntries().length;
}).observe({ entryTypes: ["gc"] });

/** Under the names that prom-client gives them. */
function metrics() {
  const { heapUsed, heapTotal } = process.memoryUsage();
  return `nodejs_heap_size_used_bytes ${heapUsed}\nnodejs_heap_size_total_bytes ${heapTotal}\ncollections_total ${collections}\n`;
}

/** @param {number} ms */
function spin(ms) {
  for (let last = performance.now(), left = ms; left > 0; ) {
    const now = performance.now();
    if (now - last < 2) left -= now - last;
    last = now;
  }
}

http
  .createServer((request, response) => {
    if (request.url === "/metrics") return response.end(metrics());
    const [, ms, garbage, churn, leak] = String(request.url).split("/").map(Number);
    spin(ms);
    for (let n = garbage / CHUNK_KIB; n > 0; n--) kept.garbage = chunk();
    for (let n = churn / CHUNK_KIB; n > 0; n--) live[Math.floor(Math.random() * live.length)] = chunk();
    for (let n = leak / CHUNK_KIB; n > 0; n--) kept.leaked.push(chunk());
    return response.writeHead(204).end();
  })
  .listen(Number(process.env.PORT), "127.0.0.1");
