"""CPU throttling: the fleet, then a workload's containers, then one container."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from frame import CONTAINER, NAMESPACE, POD, WORKLOAD, drill_down, frame, in_workload
from panels import CORES, COUNT, SHARE, Column, Line, distribution, figure, graph, ranking

STALLED = "The share of wall time in which it had work, and its own or its pod's quota held it."
RATIO = (
    "Throttled periods over active periods. "
    "A nearly idle container can score high without harm, so read it together with the time stalled."
)


def by_workload(aggregate: str, rule: str) -> str:
    return (
        f"{aggregate} by (namespace, workload, container) (workload_container:cgsight_{rule}{{{WORKLOAD}}})"
    )


def fleet(board: Dashboard) -> None:
    stalled = by_workload("max", "cpu_stalled_share:max_rate5m")
    containers = in_workload(f"cgsight_container_cpu_throttle_harm{{{NAMESPACE}}} == bool 2")
    used = by_workload("sum", "cpu_usage_seconds:rate5m")
    board.with_row(Row("Fleet"))
    board.with_panel(
        figure(
            "Containers held back",
            "Those whose slowest work a CPU quota makes several times slower.",
            COUNT,
            f"sum({containers})",
            alarm=1,
        )
    )
    board.with_panel(figure("Worst time stalled", STALLED, SHARE, f"max({stalled})"))
    board.with_panel(figure("CPU used", "The mean of the last 5 minutes.", CORES, f"sum({used})"))
    board.with_panel(
        ranking(
            "Workloads by time stalled",
            "The worst pod of each, over the last 5 minutes.",
            ["namespace", "workload", "container"],
            [drill_down(name, "namespace", "workload", "container") for name in ("throttling", "memory")],
            Column("Stalled", SHARE, stalled),
            Column("Throttle ratio", SHARE, by_workload("max", "cpu_throttled_per_period:ratio_rate5m")),
            Column("Used", CORES, used),
            Column("Demand of one pod", CORES, by_workload("max", "cpu_demand_cores:max")),
            Column("Limit for its bursts", CORES, by_workload("max", "cpu_burst_limit_cores:max")),
        )
    )


def workload(board: Dashboard) -> None:
    def rate(suffix: str) -> str:
        return f"rate(cgsight_container_{suffix}{{{NAMESPACE}}}[$__rate_interval])"

    def worst(expression: str) -> Line:
        return Line("{{pod}}/{{container}}", f"topk(10, {in_workload(expression)})")

    ratio = f"{rate('cpu_throttled_periods_total')} / ({rate('cpu_periods_total')} > 0)"
    board.with_row(Row("Workload: $workload"))
    board.with_panel(graph("Time stalled, top 10", STALLED, SHARE, worst(rate("cpu_stalled_seconds_total"))))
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
            "The peak is the busiest sample. Demand above the mean is a guess, as its backlog never cleared.",
            CORES,
            Line("mean", rate("container_cpu_usage_seconds_total")),
            Line(
                "peak",
                f"max(max_over_time(cgsight_container_cpu_usage_peak_cores{{{CONTAINER}}}[$__rate_interval]))",
            ),
            Line("demand", gauge("cpu_demand_cores")),
            Line("limit for its bursts", gauge("cpu_burst_limit_cores")),
            Line("request", gauge("cpu_request_cores"), "blue"),
            limit,
        )
    )
    board.with_panel(graph("Throttle ratio", RATIO, SHARE, ratio("container", CONTAINER), ratio("pod", POD)))
    board.with_panel(
        graph(
            "What it waited for",
            "Both are shares of wall time. Pressure above the time stalled is waiting for a CPU.",
            SHARE,
            Line("stalled by a quota", rate("container_cpu_stalled_seconds_total")),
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
