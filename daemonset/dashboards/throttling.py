"""CPU throttling: the fleet, then a workload's containers, then one container."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from frame import CONTAINER, NAMESPACE, POD, WORKLOAD, drill_down, frame, in_workload
from panels import CORES, COUNT, SHARE, Column, Line, distribution, figure, graph, ranking

HELD = (
    "Time that runnable threads waited for the container's or its pod's quota, summed over CPUs. "
    "0.5 cores is half a second in every second."
)
RATIO = (
    "Throttled periods over active periods. "
    "A nearly idle container can score high without harm, so read it together with time held."
)


def by_workload(aggregate: str, rule: str) -> str:
    return (
        f"{aggregate} by (namespace, workload, container) (workload_container:cgsight_{rule}{{{WORKLOAD}}})"
    )


def fleet(board: Dashboard) -> None:
    held = by_workload("sum", "cpu_held_seconds:rate5m")
    containers = in_workload(f"rate(cgsight_container_cpu_held_seconds_total{{{NAMESPACE}}}[5m]) > bool 0.1")
    used = by_workload("sum", "cpu_usage_seconds:rate5m")
    board.with_row(Row("Fleet"))
    board.with_panel(
        figure(
            "Containers held back",
            "Those that waited over a tenth of the last 5 minutes for quota.",
            COUNT,
            f"sum({containers})",
            alarm=1,
        )
    )
    board.with_panel(figure("Time held", HELD, CORES, f"sum({held})"))
    board.with_panel(figure("CPU used", "The mean of the last 5 minutes.", CORES, f"sum({used})"))
    board.with_panel(
        ranking(
            "Workloads by time held",
            "The last 5 minutes, over all pods. Demand is what the hungriest pod would use with no limit.",
            ["namespace", "workload", "container"],
            [drill_down(name, "namespace", "workload", "container") for name in ("throttling", "memory")],
            Column("Held", CORES, held),
            Column("Throttle ratio", SHARE, by_workload("max", "cpu_throttled_per_period:ratio_rate5m")),
            Column("Used", CORES, used),
            Column("Demand of one pod", CORES, by_workload("max", "cpu_demand_cores:max")),
        )
    )


def workload(board: Dashboard) -> None:
    def rate(suffix: str) -> str:
        return f"rate(cgsight_container_{suffix}{{{NAMESPACE}}}[$__rate_interval])"

    def worst(expression: str) -> Line:
        return Line("{{pod}}/{{container}}", f"topk(10, {in_workload(expression)})")

    ratio = f"{rate('cpu_throttled_periods_total')} / ({rate('cpu_periods_total')} > 0)"
    board.with_row(Row("Workload: $workload"))
    board.with_panel(graph("Time held, top 10", HELD, CORES, worst(rate("cpu_held_seconds_total"))))
    board.with_panel(graph("Throttle ratio, top 10", RATIO, SHARE, worst(ratio)))


def container(board: Dashboard) -> None:
    def gauge(suffix: str) -> str:
        return f"max(cgsight_container_{suffix}{{{CONTAINER}}})"

    def rate(name: str, selector: str = CONTAINER) -> str:
        return f"sum(rate(cgsight_{name}{{{selector}}}[$__rate_interval]))"

    def ratio(level: str, selector: str) -> Line:
        throttled, active = (
            rate(f"{level}_cpu_{kind}periods_total", selector) for kind in ("throttled_", "")
        )
        return Line(f"{level}'s quota", f"{throttled} / ({active} > 0)")

    limit = Line("limit", gauge("cpu_limit_cores"), "red")
    buckets = (
        f"sum by (le) (rate(cgsight_container_cpu_sampled_cores_bucket{{{CONTAINER}}}[$__rate_interval]))"
    )
    board.with_row(Row("Container: $pod/$container"))
    board.with_panel(
        distribution(
            "CPU use in each 100 ms",
            "The share of intervals at each level. A band at the limit, drawn on the right, is throttling.",
            CORES,
            f"{buckets} / on () group_left {rate('container_cpu_sampled_cores_count')}",
        )
    )
    board.with_panel(
        graph(
            "CPU use against the limit",
            "The peak is the busiest sample. Demand is what steady work would use with no limit.",
            CORES,
            Line("mean", rate("container_cpu_usage_seconds_total")),
            Line(
                "peak",
                f"max(max_over_time(cgsight_container_cpu_usage_peak_cores{{{CONTAINER}}}[$__rate_interval]))",
            ),
            Line("demand", gauge("cpu_demand_cores")),
            Line("request", gauge("cpu_request_cores"), "blue"),
            limit,
        )
    )
    board.with_panel(graph("Throttle ratio", RATIO, SHARE, ratio("container", CONTAINER), ratio("pod", POD)))
    board.with_panel(
        graph(
            "What it waited for",
            "Held above throttled is the pod's quota. Pressure with nothing held is a busy node.",
            SHARE,
            Line("held by any quota", rate("container_cpu_held_seconds_total")),
            Line("throttled by its own quota", rate("container_cpu_throttled_seconds_total")),
            Line("CPU pressure", rate("container_cpu_pressure_seconds_total")),
        )
    )


def dashboard() -> Dashboard:
    variables = ["namespace", "workload", "pod", "container"]
    board = frame("throttling", "Who is held back by a CPU limit, and by how much.", variables)
    fleet(board)
    workload(board)
    container(board)
    return board
