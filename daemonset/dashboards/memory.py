"""Memory and OOM kills: the fleet, then a workload's containers, then one container."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard, Row

from frame import CONTAINER, DATASOURCE, NAMESPACE, POD, WORKLOAD, drill_down, frame, in_workload
from panels import BYTES, COUNT, PER_SECOND, SHARE, Column, Line, graph, ranking

PEAK = "The peak is the highest of the agent's samples, so it shows spikes that fall between scrapes."


def kills(level: str, selector: str, window: str) -> str:
    """Kills in the window. Unlike increase(), this counts a series that starts above 0."""
    series = f"cgsight_{level}_oom_incidents_total{{{selector}}}"
    highest = f"max_over_time({series}[{window}])"
    before = f"last_over_time({series}[1h] offset {window}) or 0 * {highest}"
    return f"{highest} - ({before}) > 0 or round(increase({series}[{window}])) > 0"


def peak(selector: str) -> str:
    return f"max_over_time(cgsight_container_memory_working_set_peak_bytes{{{selector}}}[$__rate_interval])"


def fleet(board: Dashboard) -> None:
    def highest(rule: str) -> str:
        series = f"workload_container:cgsight_{rule}{{{WORKLOAD}}}"
        return f"max by (namespace, workload, container) (max_over_time({series}[$__range]))"

    owners = f"topk by (node, uid) (1, last_over_time(cgsight_pod_info{{{WORKLOAD}}}[$__range]))"
    killed = f"({kills('pod', NAMESPACE, '$__range')}) * on (node, uid) group_left (workload) {owners}"
    board.with_row(Row("Fleet"))
    board.with_panel(
        ranking(
            "Pods with OOM kills",
            "Kills in the time range, each counted once however many processes died.",
            ["namespace", "workload", "node", "pod"],
            [drill_down("memory", "namespace", "workload", "pod"), drill_down("nodes", "node")],
            Column("Kills", COUNT, f"sum by (namespace, workload, node, pod) ({killed})"),
        ).no_value("No kills")
    )
    board.with_panel(
        ranking(
            "Workloads by peak against the limit",
            f"The worst pod in the time range. {PEAK}",
            ["namespace", "workload", "container"],
            [drill_down(name, "namespace", "workload", "container") for name in ("memory", "throttling")],
            Column("Peak of limit", SHARE, highest("memory_peak_per_limit:max_ratio")),
            Column("Peak", BYTES, highest("memory_working_set_peak_bytes:max")),
            Column("Working set of all pods", BYTES, highest("memory_working_set_bytes:sum")),
        )
    )


def workload(board: Dashboard) -> None:
    def worst(expression: str) -> Line:
        return Line("{{pod}}/{{container}}", f"topk(10, {in_workload(expression)})")

    share = f"{peak(NAMESPACE)} / cgsight_container_memory_max_bytes{{{NAMESPACE}}}"
    board.with_row(Row("Workload: $workload"))
    board.with_panel(graph("Peak working set, top 10", PEAK, BYTES, worst(peak(NAMESPACE))))
    board.with_panel(graph("Peak against the limit, top 10", PEAK, SHARE, worst(share)))


def container(board: Dashboard) -> None:
    def level(name: str, bound: str | None = None) -> Line:
        series = f"cgsight_container_memory_{name.replace(' ', '_')}_bytes{{{CONTAINER}}}"
        return Line(name, f"max({series})", bound)

    def rate(suffix: str) -> str:
        return f"rate(cgsight_container_memory_{suffix}{{{CONTAINER}}}[$__rate_interval])"

    board.with_row(Row("Container: $pod/$container"))
    board.with_panel(
        graph(
            "Peak against min, low, high and max",
            f"{PEAK} Below min and low memory is protected; at high the container is slowed; at max, killed. "
            "Red marks are this pod's OOM kills.",
            BYTES,
            Line("peak", f"max({peak(CONTAINER)})"),
            level("working set"),
            level("request", "blue"),
            level("min", "dark-green"),
            level("low", "light-green"),
            level("high", "orange"),
            level("max", "red"),
            width=24,
        )
    )
    board.with_panel(
        graph(
            "What the memory is",
            "The working set is usage less inactive file. Without swap, anon and shmem cannot be reclaimed.",
            BYTES,
            *(level(name) for name in ("usage", "anon", "active file", "inactive file", "shmem")),
            width=8,
        )
    )
    board.with_panel(
        graph(
            "Memory events",
            "From memory.events. high and max count the times that the bound forced reclaim.",
            PER_SECOND,
            Line("{{event}}", f"sum by (event) ({rate('events_total')})"),
            width=8,
        )
    )
    board.with_panel(
        graph(
            "Memory pressure",
            "The share of time in which some thread waited for memory. Empty on a kernel without PSI.",
            SHARE,
            Line("stalled", f"sum({rate('pressure_seconds_total')})"),
            width=8,
        )
    )


def dashboard() -> Dashboard:
    variables = ["namespace", "workload", "pod", "container"]
    board = frame("memory", "True peaks against the kernel's bounds, and every kill.", variables)
    fleet(board)
    workload(board)
    container(board)
    marks = (
        AnnotationQuery().name("OOM kills of the pod").datasource(DATASOURCE).enable(True).icon_color("red")
    )
    marks.expr(kills("pod", POD, "$__interval")).step("30s")
    return board.annotation(marks.title_format("OOM kill").text_format("{{namespace}}/{{pod}}"))
