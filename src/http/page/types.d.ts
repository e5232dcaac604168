// What the routes under /ui/ give. src/report/views has the other side.

export type Severity = "problem" | "notice" | "ok";
export type Amounts = { cpu_cores: number | null; memory_bytes: number | null };
export type Workload = { kind: string; name: string };

export type PodName = { namespace: string | null; pod: string };
export type ChartName = "CPU" | "Memory" | "Waits" | "Processes";

export interface Stamp {
  context: string | null;
  time: string;
  since: string | null;
  has_gaps: boolean;
  oldest: string | null;
  rewinds_to: string | null;
  recording: { start: string; end: string; is_cut_off: boolean } | null;
}

export interface Incident {
  kind: "oom" | "throttle" | "memory-high" | "eviction" | "pids-limit";
  start: string;
  duration_seconds: number;
  ongoing: boolean;
  summary: string;
  namespace: string | null;
  workload: Workload | null;
  pod: string | null;
  container: string | null;
  cgroup: string;
  lead_up: [number, number][];
}

export interface Row {
  namespace: string | null;
  workload: Workload;
  pod: string;
  containers: string[];
  starved_by?: PodName;
  verdict: string;
  label: string;
  severity: Severity;
  summary: string;
  rank: { is_long_finished: boolean; is_only_slow: boolean; verdict: string; unhindered_percent: number };
  in_trouble: number;
  pods: number;
}

export interface NodeRow {
  name: string | null;
  silence: string | null;
  pods: number;
  in_trouble: number;
  capacity: {
    cpu_requested: number | null;
    cpu_used: number | null;
    memory_requested: number | null;
    memory_used: number | null;
    eviction_headroom_bytes: number | null;
    is_under_pressure: boolean;
    audit_findings: number;
  } | null;
}

export interface Overview {
  stamp: Stamp;
  namespace: string | null;
  workloads: Row[];
  nodes: NodeRow[];
  events: Incident[];
  has_earlier_events: boolean;
  is_filling: boolean;
  is_whole: boolean;
  unread: string[];
}

export interface Finding {
  label: string;
  severity: Severity;
  summary: string;
  consequences: string[];
  evidence: string[];
  advice: string[];
}

export interface Stop {
  limit_cores: number;
  delayed_share: number;
  is_present: boolean;
  is_advised: boolean;
  sentence: string;
}

export interface Lane {
  name: string;
  is_total: boolean;
  selector: Record<string, string>;
  exhibits: ChartName[];
  bounds: { chart: ChartName; name: string; value: number }[];
  seconds: number;
  requests: Amounts;
  limits: Amounts;
  mean_cores: number | null;
  peak_bytes: number | null;
  slider: { stops: Stop[]; note: string } | null;
  series?: Series[];
}

export interface Replica {
  name: string;
  node: string | null;
  is_in_trouble: boolean;
  findings: Finding[];
  note: string | null;
  cured: string[];
  untested: string[];
  gaps: string[];
  unwatched: { from: string; until: string }[];
  since: string | null;
  exits: { container: string; code: number; time: string }[];
  hurt_by: PodName[];
  hurts: PodName[];
  sections: { title: string; fields: [string, string][] }[];
  commands:
    | (Record<"resize" | "caution" | "obstacle" | "template" | "no_template" | "replace", string | null> & {
        spec: unknown;
      })
    | null;
  other_commands: string[];
  undo: string | null;
  lanes: Lane[];
}

export interface WorkloadView {
  stamp: Stamp;
  namespace: string | null;
  workload: Workload;
  replicas: Replica[];
  events: Incident[];
  rollout: string | null;
  unread: string[];
}

export interface Comparison {
  verdict: "worse" | "better" | "same" | "inconclusive";
  summary: string;
  change: string | null;
  columns: string[];
  rows: string[][];
  unknowns: string[];
}

export interface Point {
  unix_ms: number;
  cpu_cores?: number | null;
  cpu_peak_cores?: number | null;
  cpu_limit_cores?: number | null;
  quota_stall_seconds?: number | null;
  cpu_stall_seconds?: number | null;
  memory_stall_seconds?: number | null;
  io_stall_seconds?: number | null;
  pids?: number;
  working_set_peak_bytes?: number | null;
  memory_max_bytes?: number | null;
  resolution_seconds?: number;
  covered_seconds?: number;
  split?: Record<`${"anon" | "cache" | "shmem" | "kernel" | "socket"}_bytes`, number | null>;
}

export interface Series {
  step_seconds: number;
  points: Point[];
}

type Named = { namespace: string; pod: string };
type Ratios = { cpu: number | null; memory: number | null };
type Candidate = Named & {
  qos_class: string;
  priority: number;
  working_set_bytes: number | null;
  request_bytes: number;
  excess_bytes: number | null;
};
type Files = Record<"namespace" | "pod" | "container", string | null> &
  Record<`${"min" | "low" | "high" | "max" | "usage"}_bytes`, number | null>;

export interface NodeView {
  stamp: Stamp;
  troubled: Row[];
  warnings: string[];
  memory_qos: string;
  audit: string[];
  events: Incident[];
  report: Record<"capacity" | "reserved" | "allocatable" | "requested" | "used_by_pods" | "used_by_system", Amounts> & {
    node: string | null;
    kernel: string | null;
    is_allocatable_estimated: boolean;
    allocation_ratio: Ratios;
    utilisation_ratio: Ratios;
    memory_available_bytes: number | null;
    eviction_threshold_bytes: number | null;
    eviction_headroom_bytes: number | null;
    eviction_order: Candidate[];
    never_evicted: Named[];
    idle_requests: (Named & { requested: Amounts; idle: Amounts })[];
    system_services: { cgroup: string; used: Amounts }[];
    memory_qos: { policy: string; throttling_factor: number | null; containers: Files[] };
  };
}

// The page's own.

export type View = Overview | WorkloadView | NodeView;
export type Child = Node | string | null | undefined | false | Child[];
export type Span = { from: number; to: number };
/** A point, with the time that it stands for. */
export type Step = Span & { point: Point };
export type Samples = { series: Series[]; problem: string | null };

export interface Trace {
  name: string;
  /** A class of the style sheet. */
  style: string;
  shape: "area" | "line" | "marks";
  value: (step: Step) => number | null | undefined;
  /** In place of the chart's. */
  format?: (value: number) => string;
}

export type Level = { name: string; style: string; value: number };
/** Without a `chart`, it is on all of them. */
export type Mark = { time: number; label: string; style: string; chart?: ChartName };

export interface Chart {
  title: ChartName;
  /** What the commands say of the verdict's window. */
  figure: string;
  runs: Step[][];
  traces: Trace[];
  levels: Level[];
  marks: Mark[];
  /** It shows a finding. */
  isExhibit: boolean;
  format: (value: number) => string;
  /** The lowest round top of the scale for this value. */
  roundUp: (value: number) => number;
}
