// The page: from the agent's API, or from the data inside a saved file. It is served after draw.js.

const REFRESH_MS = 3000;
const POINTS = 150;
const PAGE = { containers: 12, incidents: 6 };
const KINDS = { oom: "OOM kill", throttle: "throttled", "memory-high": "held at memory.high", eviction: "evicted" };

const byId = (id) => document.getElementById(id);
const percent = (ratio) => `${Math.round(ratio * 100)}%`;
const plural = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const badge = (style, text) => element("span", `badge ${style}`, text);
const bullets = (texts) => element("ul", "", ...texts.map((text) => element("li", "", text)));

const isThrottled = ({ is_live, window: recent }) => is_live && ["slight", "serious"].includes(recent.quota_harm);

function nameOf(subject) {
  const pod = subject.pod ? `${subject.namespace}/${subject.pod}` : subject.uid;
  const container = subject.container ?? subject.container_id?.slice(0, 12);
  return pod ? [pod, container].filter(Boolean).join("/") : subject.cgroup;
}

// A container's runs share one card.
function containersOf(cgroups, incidents) {
  const ooms = Map.groupBy(incidents.filter((incident) => incident.kind === "oom"), nameOf);
  return [...Map.groupBy(cgroups, nameOf)].map(([name, runs]) => ({
    name,
    ids: runs.map((run) => run.id),
    latest: runs.reduce((a, b) => (a.id > b.id ? a : b)),
    kills: (ooms.get(name) ?? []).map((incident) => Date.parse(incident.start)),
  }));
}

function containerCard({ name, ids, latest, kills }, allSeries, start, end) {
  const series = allSeries.filter((run) => ids.includes(run.id));
  const { window: recent, requests } = latest;
  const requested = [requests.cpu_cores && `${cores(requests.cpu_cores)} CPU`, requests.memory_bytes && bytes(requests.memory_bytes)];
  const line = (label, text) => element("div", "", element("span", "quiet", `${label} `), text);
  const facts = element(
    "div",
    "",
    element("h3", "", name),
    kills.length > 0 && badge("problem", plural(kills.length, "OOM kill")),
    isThrottled(latest) && badge("notice", `throttled: stalled ${percent(recent.quota_stalled_share)} of the time`),
    !latest.is_live && badge("quiet", "not running"),
    latest.is_live && line("Last minute", `${cores(recent.cpu_cores)} CPU, peak ${bytes(recent.working_set_peak_bytes)}`),
    line("Requests", requested.filter(Boolean).join(", ") || "none"),
  );
  return element("article", "card container", facts, cpuChart(series, start, end), memoryChart(series, start, end, kills));
}

// Repeats of one kind in one container share a card, which shows the latest. OOM kills come first.
function groupsOf(incidents) {
  const groups = Map.groupBy(incidents, (incident) => `${incident.kind} ${nameOf(incident)}`);
  const latest = [...groups.values()].map((group) => ({ ...group.at(-1), times: group.length }));
  return latest.sort((a, b) => (b.kind === "oom") - (a.kind === "oom") || b.id - a.id);
}

// The incident and a little on each side, or the last minutes of a long one.
function spanOf(incident, now) {
  const start = Date.parse(incident.start);
  const end = Math.min(now, start + incident.duration_seconds * 1000 + 5000);
  return [Math.max(start - 10000, end - 300000), end];
}

function incidentCard(incident, series, now) {
  const facts = element(
    "div",
    "",
    element("h3", "", badge(incident.kind === "oom" ? "problem" : "notice", KINDS[incident.kind]), nameOf(incident)),
    element("p", "", incident.summary),
    element("p", "quiet", `${incident.times > 1 ? `The latest of ${incident.times}, at` : "At"} ${timeOfDay(Date.parse(incident.start))} UTC${incident.ongoing ? ", still going on" : ""}`),
  );
  let figure = element("p", "quiet", "Its samples are no longer held.");
  if (incident.oom) figure = oomChart(incident);
  else if (series.some((run) => run.points.length)) {
    figure = (incident.throttle ? cpuChart : memoryChart)(series, ...spanOf(incident, now));
  }
  return element("article", "card incident", facts, figure);
}

function fill(id, cards, none) {
  byId(id).replaceChildren(...(cards.length ? cards : [element("p", "quiet", none)]));
}

function showHeader(title, clock, recording) {
  document.title = `cgsight: ${title}`;
  byId("title").textContent = title;
  byId("clock").textContent = clock;
  byId("recording").hidden = !recording;
  byId("recording").textContent = recording?.is_cut_off ? "recording, cut off" : "recording";
  byId("main").hidden = false;
}

function showSaved({ title, explanation, labels, sections, others, cgroups, series, incidents }) {
  const end = Date.parse(explanation.time);
  const times = series.flatMap((run) => run.points.slice(0, 1)).map((point) => point.unix_ms);
  const start = Math.min(end - 10000, ...times);
  const finding = ({ severity, summary, evidence, advice }, index) =>
    element(
      "article",
      "card",
      element("h3", `verdict ${severity}`, `${labels[index]}: ${summary}`),
      bullets(evidence),
      advice.length > 0 && element("h3", "", "What to change"),
      bullets(advice),
    );
  const section = ({ title, fields }) => {
    const entries = fields.flatMap(([label, text]) => [element("dt", "", label), element("dd", "", text)]);
    return element("article", "card", element("h3", "", title), element("dl", "", ...entries));
  };
  showHeader(title, "", null);
  byId("summary").append(...explanation.findings.map(finding), ...sections.map(section));
  if (others.length) {
    const lines = bullets(others.map(([name, verdict]) => `${name}: ${verdict}`));
    byId("summary").append(element("article", "card", element("h3", "", "Its other pods"), lines));
  }
  const containers = containersOf(cgroups, incidents);
  fill("containers", containers.map((container) => containerCard(container, series, start, end)), "No samples.");
  const card = (incident) => incidentCard(incident, series.filter((run) => run.id === incident.cgroup_id), end);
  fill("incidents", groupsOf(incidents).map(card), "None.");
}

function tiles({ node }, incidents) {
  const tile = (label, figure, note) =>
    element("div", "card", element("div", "quiet", label), element("div", "figure", figure), element("div", "quiet", note));
  const kills = incidents.filter((incident) => incident.kind === "oom").length;
  return element(
    "div",
    "tiles",
    tile("CPU used", `${cores(node.used.cpu_cores)} of ${cores(node.capacity.cpu_cores)}`, `${cores(node.requested.cpu_cores)} requested`),
    tile("Memory used", `${bytes(node.used.memory_bytes)} of ${bytes(node.capacity.memory_bytes)}`, `${bytes(node.requested.memory_bytes)} requested`),
    tile("Headroom to eviction", bytes(node.eviction_headroom_bytes), `${bytes(node.memory_available_bytes)} available`),
    tile("Incidents", plural(kills, "OOM kill"), `and ${plural(incidents.length - kills, "slowdown")}`),
  );
}

const ORDERS = {
  trouble: ({ kills, latest }) => (kills.length > 0) * 2 + (isThrottled(latest) ? (latest.window.quota_harm === "serious" ? 1 : 0.5) + Math.round(latest.window.quota_stalled_share * 10) / 20 : 0),
  cpu: ({ latest }) => latest.window.cpu_cores ?? 0,
  memory: ({ latest }) => latest.window.working_set_peak_bytes ?? 0,
  name: () => 0,
};

class Live {
  token = null;
  shown = { ...PAGE };
  round = 0;
  timer = 0;
  held = null;

  start() {
    byId("controls").hidden = false;
    byId("controls").addEventListener("input", () => this.refresh());
    for (const list of Object.keys(PAGE)) {
      byId(`more-${list}`).addEventListener("click", () => {
        this.shown[list] += PAGE[list];
        this.refresh();
      });
    }
    byId("login").addEventListener("submit", (event) => {
      event.preventDefault();
      this.token = byId("token").value.trim();
      byId("login").hidden = true;
      this.refresh();
    });
    document.addEventListener("visibilitychange", () => this.refresh());
    this.refresh();
  }

  async get(route) {
    const response = await fetch(`api/v1/${route}`, { headers: this.token ? { authorization: `Bearer ${this.token}` } : {} });
    if (response.status === 401) byId("login").hidden = false;
    if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
    return response.json();
  }

  samples(ids, start, end) {
    const step = Math.ceil((end - start) / POINTS / 100) * 100;
    const span = `window=${Math.ceil(end - start)}ms&step=${step}ms&end=${new Date(end).toISOString()}`;
    return this.get(`samples?id=${ids.join(",")}&${span}`);
  }

  async refresh() {
    clearTimeout(this.timer);
    const round = ++this.round;
    let problem = null;
    try {
      const draw = await this.load();
      if (round === this.round) draw();
    } catch (error) {
      problem = `Cannot read the agent: ${error.message}. Trying again; check that it, and any port-forward, still runs.`;
    }
    if (round !== this.round) return;
    const isLocked = !byId("login").hidden;
    if (isLocked) problem = this.token && "The agent refused that token.";
    byId("error").hidden = !problem;
    byId("error").textContent = problem ?? "";
    if (!isLocked && !byId("pause").checked && !document.hidden) this.timer = setTimeout(() => this.refresh(), REFRESH_MS);
  }

  // Fetches all that the screen needs, and returns the function that draws it.
  async load() {
    if (!this.held || !byId("pause").checked) this.held = await Promise.all([this.get("snapshot"), this.get("incidents")]);
    const [snapshot, incidents] = this.held;
    const end = Date.parse(snapshot.time);
    const start = Math.min(end - 10000, Math.max(end - byId("window").value * 1000, Date.parse(snapshot.since)));
    const isFound = (name) => name.toLowerCase().includes(byId("filter").value.trim().toLowerCase());
    const level = snapshot.cgroups.some((cgroup) => cgroup.level === "container") ? "container" : "service";
    const order = ORDERS[byId("sort").value];
    const containers = containersOf(snapshot.cgroups.filter((cgroup) => cgroup.level === level), incidents)
      .filter(({ name, latest, kills }) => (latest.is_live || kills.length > 0) && isFound(name))
      .sort((a, b) => order(b) - order(a) || a.name.localeCompare(b.name));
    const groups = groupsOf(incidents.filter((incident) => isFound(nameOf(incident))));

    const containerCards = containers.slice(0, this.shown.containers).map(async (container) => {
      return containerCard(container, await this.samples(container.ids, start, end), start, end);
    });
    const incidentCards = groups.slice(0, this.shown.incidents).map(async (incident) => {
      return incidentCard(incident, incident.oom ? [] : await this.samples([incident.cgroup_id], ...spanOf(incident, end)), end);
    });
    const cards = await Promise.all([Promise.all(containerCards), Promise.all(incidentCards)]);
    return () => {
      showHeader(snapshot.host.node_name ?? "this node", `${timeOfDay(end)} UTC`, snapshot.recording);
      byId("summary").replaceChildren(tiles(snapshot, incidents));
      fill("containers", cards[0], "No container matches.");
      fill("incidents", cards[1], `None since ${timeOfDay(Date.parse(snapshot.since))} UTC.`);
      byId("more-containers").hidden = containers.length <= this.shown.containers;
      byId("more-incidents").hidden = groups.length <= this.shown.incidents;
    };
  }
}

if (byId("saved")) showSaved(JSON.parse(byId("saved").textContent));
else new Live().start();
