"""The agents' own health and cost."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row
from grafana_foundation_sdk.builders.timeseries import Panel
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model

from frame import NODE, frame
from panels import BYTES, CORES, COUNT, PER_SECOND, SECONDS, Line, figure, graph


def gauge(suffix: str) -> str:
    return f"cgsight_agent_{suffix}{{{NODE}}}"


def rate(suffix: str) -> str:
    return f"rate({gauge(suffix)}[$__rate_interval])"


def worst(title: str, description: str, unit: str, expression: str) -> Panel:
    return graph(f"{title}, top 10", description, unit, Line("{{node}}", f"topk(10, {expression})"), width=8)


def by_label(title: str, description: str, suffix: str, label: str) -> Panel:
    line = Line(f"{{{{{label}}}}}", f"sum by ({label}) ({rate(suffix)})")
    return graph(title, description, PER_SECOND, line, width=8)


def dashboard() -> Dashboard:
    board = frame("agent", "Whether the agents keep up, and what they cost.", ["node"])
    up = f'up{{job="cgsight", {NODE}}}'
    tick = f"histogram_quantile(0.99, sum by (node, le) ({rate('tick_duration_seconds_bucket')}))"
    versions = Line("{{version}}", f"count by (version) (cgsight_build_info{{{NODE}}})")
    sections: dict[str, list[Builder[model.Panel]]] = {
        "Agents": [
            figure("Up", "Agents that answered their last scrape.", COUNT, f"sum({up})"),
            figure("Down", "Agents that did not.", COUNT, f"sum(1 - {up})", alarm=1),
            figure(
                "Cut off from the API",
                "They measure new pods, but cannot name them.",
                COUNT,
                f"sum(1 - {gauge('api_connected')})",
                alarm=1,
            ),
        ],
        "Sampling": [
            worst(
                "Interval", "The time between samples that was achieved.", SECONDS, gauge("interval_seconds")
            ),
            worst("Tick time, p99", "How long one pass over the cgroups takes.", SECONDS, tick),
            worst(
                "Missed ticks", "Skipped because the agent ran late.", PER_SECOND, rate("missed_ticks_total")
            ),
            by_label(
                "Read errors", "Cgroup files that could not be read or parsed.", "read_errors_total", "reason"
            ),
            by_label("Work shed", "What the agent left out to stay within its bounds.", "shed_total", "what"),
            worst(
                "Unnamed containers",
                "Measured, but not yet matched to a pod.",
                COUNT,
                gauge("unnamed_containers"),
            ),
        ],
        "Cost": [
            worst("CPU", "User and system time.", CORES, rate("cpu_seconds_total")),
            worst("Memory", "Resident set size.", BYTES, gauge("resident_memory_bytes")),
            worst("Cgroups", "Those being sampled. Cost grows with their number.", COUNT, gauge("cgroups")),
            worst("Descriptors", "Kept open, and so in step with the cgroups.", COUNT, gauge("open_fds")),
            worst(
                "Series", "Samples in one scrape.", COUNT, f'scrape_samples_scraped{{job="cgsight", {NODE}}}'
            ),
            graph("Versions", "Agents of each version.", COUNT, versions, width=8),
        ],
    }
    for title, panels in sections.items():
        board.with_row(Row(title))
        for panel in panels:
            board.with_panel(panel)
    return board
