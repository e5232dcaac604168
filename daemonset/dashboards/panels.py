"""The kinds of panel, each from a title, a description and its queries."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from frame import DATASOURCE

BYTES = "bytes"
CORES = "suffix:cores"
COUNT = "short"
PER_SECOND = "suffix:/s"
SECONDS = "s"
SHARE = "percentunit"


class Line(NamedTuple):
    legend: str
    expression: str
    bound: str | None = None
    """The colour of a limit or request, which is drawn dashed."""


class Column(NamedTuple):
    title: str
    unit: str
    expression: str


def query(index: int, expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).ref_id(ascii_uppercase[index]).expr(expression)


def over_time(index: int, expression: str) -> prometheus.Dataquery:
    # Grafana takes the step for the scrape interval in $__rate_interval. The chart raises it to the real one.
    return query(index, expression).range().interval("30s")


def setting(name: str, value: object) -> model.DynamicConfigValue:
    return model.DynamicConfigValue(id_val=name, value=value)


def graph(title: str, description: str, unit: str, *lines: Line, width: int = 12) -> timeseries.Panel:
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(options.LegendDisplayMode.LIST)
        .placement(options.LegendPlacement.BOTTOM)
    )
    tooltip = (
        common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING)
    )
    panel = timeseries.Panel().title(title).description(description).datasource(DATASOURCE)
    panel.span(width).height(8).unit(unit).axis_soft_min(0).legend(legend).tooltip(tooltip)
    panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
    for index, line in enumerate(lines):
        panel.with_target(over_time(index, line.expression).legend_format(line.legend))
        if line.bound:
            dashed = setting("custom.lineStyle", {"fill": "dash", "dash": [10, 10]})
            colour = setting("color", {"mode": "fixed", "fixedColor": line.bound})
            panel.override_by_query(ascii_uppercase[index], [dashed, colour])
    return panel


def figure(
    title: str, description: str, unit: str, expression: str, *, alarm: float | None = None
) -> stat.Panel:
    """One number, red from `alarm` up."""
    steps = [model.Threshold(color="text")]
    if alarm is not None:
        steps.append(model.Threshold(value=alarm, color="red"))
    panel = stat.Panel().title(title).description(description).datasource(DATASOURCE).span(8).height(4)
    panel.unit(unit).thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    panel.graph_mode(options.BigValueGraphMode.NONE).reduce_options(
        common.ReduceDataOptions().calcs(["lastNotNull"])
    )
    return panel.with_target(query(0, expression).instant())


def ranking(
    title: str,
    description: str,
    labels: Sequence[str],
    links: Sequence[dashboard.DashboardLink],
    *columns: Column,
    descending: bool = True,
) -> table.Panel:
    """A row for each set of `labels`, sorted by the first column. Each column must have just those labels."""
    panel = table.Panel().title(title).description(description).datasource(DATASOURCE).span(24).height(9)
    panel.filterable(True).sort_by(
        [common.TableSortByFieldState().display_name(columns[0].title).desc(descending)]
    )
    titles = {}
    for index, column in enumerate(columns):
        panel.with_target(query(index, column.expression).instant().format(PromQueryFormat.TABLE))
        titles[f"Value #{ascii_uppercase[index]}" if len(columns) > 1 else "Value"] = column.title
        panel.override_by_name(column.title, [setting("unit", column.unit)])
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate([*labels, *titles])},
        "renameByName": titles,
    }
    panel.with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
    panel.with_transformation(model.DataTransformerConfig(id_val="organize", options=layout))
    return panel.override_by_name(labels[-1], [setting("links", [link.build() for link in links])])


def distribution(title: str, description: str, unit: str, buckets: str) -> heatmap.Panel:
    panel = heatmap.Panel().title(title).description(description).datasource(DATASOURCE).span(12).height(8)
    panel.calculate(False).y_axis(heatmap.YAxisConfig().unit(unit))
    panel.rows_frame(heatmap.RowsHeatmapOptions().layout(options.HeatmapCellLayout.LE))
    panel.color(heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Oranges").steps(64))
    panel.cell_values(heatmap.CellValues().unit(SHARE))
    return panel.with_target(over_time(0, buckets).format(PromQueryFormat.HEATMAP).legend_format("{{le}}"))
