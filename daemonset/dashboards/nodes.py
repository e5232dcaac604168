"""Node capacity: what can be allocated, what is requested and what is used."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from frame import NODE, WORKLOAD, drill_down, frame
from panels import BYTES, CORES, SHARE, Column, Line, graph, ranking


def gauge(suffix: str) -> str:
    return f"cgsight_node_{suffix}{{{NODE}}}"


def rate(suffix: str, window: str = "$__rate_interval") -> str:
    return f"rate({gauge(suffix)}[{window}])"


def each_node(board: Dashboard) -> None:
    def share(title: str, part: str, whole: str) -> Column:
        return Column(title, SHARE, f"max by (node) ({part} / {gauge(whole)})")

    board.with_row(Row("Each node"))
    board.with_panel(
        ranking(
            "Nodes by room before eviction",
            "Headroom is memory above the kubelet's eviction threshold. Shares are of allocatable.",
            ["node"],
            [drill_down("nodes", "node"), drill_down("agent", "node")],
            Column("Headroom", BYTES, f"max by (node) ({gauge('memory_eviction_headroom_bytes')})"),
            share("Memory requested", gauge("memory_requested_bytes"), "memory_allocatable_bytes"),
            share("Memory used", gauge("pods_memory_working_set_bytes"), "memory_allocatable_bytes"),
            share("CPU requested", gauge("cpu_requested_cores"), "cpu_allocatable_cores"),
            share("CPU used", rate("pods_cpu_usage_seconds_total", "5m"), "cpu_allocatable_cores"),
            descending=False,
        )
    )


def totals(board: Dashboard) -> None:
    def bounds(resource: str, unit: str) -> list[Line]:
        colours = {"requested": "blue", "allocatable": "orange", "capacity": "red"}
        return [
            Line(name, f"sum({gauge(f'{resource}_{name}_{unit}')})", colour)
            for name, colour in colours.items()
        ]

    board.with_row(Row("Total of: $node"))
    board.with_panel(
        graph(
            "CPU",
            "The scheduler fills allocatable with requests, whatever is used.",
            CORES,
            Line("used by pods", f"sum({rate('pods_cpu_usage_seconds_total')})"),
            Line("used in all", f"sum({rate('cpu_usage_seconds_total')})"),
            *bounds("cpu", "cores"),
        )
    )
    board.with_panel(
        graph(
            "Memory",
            "Use is the working set, as the kubelet counts it.",
            BYTES,
            Line("used by pods", f"sum({gauge('pods_memory_working_set_bytes')})"),
            Line("used in all", f"sum({gauge('memory_working_set_bytes')})"),
            *bounds("memory", "bytes"),
        )
    )
    board.with_panel(
        graph(
            "Room before eviction, lowest 10",
            "Available memory less the eviction threshold. At 0 the kubelet evicts pods.",
            BYTES,
            Line("{{node}}", f"bottomk(10, {gauge('memory_eviction_headroom_bytes')})"),
        )
    )
    board.with_panel(
        graph(
            "Memory by cgroup, top 10",
            "The pod tiers and system services. A parent includes its children.",
            BYTES,
            Line(
                "{{cgroup}}", f"topk(10, sum by (cgroup) (cgsight_cgroup_memory_working_set_bytes{{{NODE}}}))"
            ),
        )
    )


def workloads(board: Dashboard) -> None:
    def total(expression: str) -> str:
        owners = f"topk by (node, uid) (1, cgsight_pod_info{{{WORKLOAD}}})"
        return f"sum by (namespace, workload) ({expression} * on (node, uid) group_left (workload) {owners})"

    board.with_row(Row("Workloads on: $node"))
    board.with_panel(
        ranking(
            "Requested and used",
            "Summed over the pods on these nodes. Those above their memory request are evicted first.",
            ["namespace", "workload"],
            [drill_down(name, "namespace", "workload") for name in ("memory", "throttling")],
            Column("Memory used", BYTES, total(f"cgsight_pod_memory_working_set_bytes{{{NODE}}}")),
            Column("Memory requested", BYTES, total(f"cgsight_pod_memory_request_bytes{{{NODE}}}")),
            Column("CPU used", CORES, total(f"rate(cgsight_pod_cpu_usage_seconds_total{{{NODE}}}[5m])")),
            Column("CPU requested", CORES, total(f"cgsight_pod_cpu_request_cores{{{NODE}}}")),
        )
    )


def dashboard() -> Dashboard:
    variables = ["node", "namespace", "workload"]
    board = frame("nodes", "Allocatable, requested and used, and the room before eviction.", variables)
    each_node(board)
    totals(board)
    workloads(board)
    return board
