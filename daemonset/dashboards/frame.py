"""What the dashboards share: their variables, the selectors that use them, and their links."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

TITLES = {
    "throttling": "CPU throttling",
    "memory": "Memory and OOM",
    "nodes": "Node capacity",
    "agent": "Agent health",
}
DATASOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")

# Regular expressions throughout, so that "All" also matches where there is no cluster label.
CLUSTER = 'cluster=~"$cluster"'
NODE = f'{CLUSTER}, node=~"$node"'
NAMESPACE = f'{CLUSTER}, namespace=~"$namespace"'
WORKLOAD = f'{NAMESPACE}, workload=~"$workload"'
POD = f'{NAMESPACE}, pod="$pod"'
CONTAINER = f'{POD}, container="$container"'


def in_workload(expression: str) -> str:
    """Keeps the series of the chosen workloads' pods."""
    return f"({expression}) and on (node, uid) cgsight_pod_info{{{WORKLOAD}}}"


def variable(name: str, series: str, *, multi: bool = True) -> dashboard.QueryVariable:
    query = f"label_values({series}, {name})"
    builder = (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(DATASOURCE)
        .query(query)
        .definition(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )
    if multi:
        everything = model.VariableOption(selected=True, text="All", value="$__all")
        builder.multi(True).include_all(True).all_value(".*").current(everything)
    return builder


VARIABLES = {
    "cluster": variable("cluster", "cgsight_build_info"),
    "node": variable("node", f'up{{job="cgsight", {CLUSTER}}}'),
    "namespace": variable("namespace", f"cgsight_pod_info{{{CLUSTER}}}"),
    "workload": variable("workload", f"cgsight_pod_info{{{NAMESPACE}}}"),
    "pod": variable("pod", f"cgsight_pod_info{{{WORKLOAD}}}", multi=False),
    "container": variable("container", f"cgsight_container_info{{{POD}}}", multi=False),
}


def frame(name: str, description: str, variables: list[str]) -> dashboard.Dashboard:
    siblings = (
        dashboard.DashboardLink("cgsight")
        .type(model.DashboardLinkType.DASHBOARDS)
        .tags(["cgsight"])
        .include_vars(True)
        .keep_time(True)
    )
    datasource = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    return (
        dashboard.Dashboard(f"cgsight / {TITLES[name]}")
        .uid(f"cgsight-{name}")
        .description(description)
        .tags(["cgsight"])
        .time("now-1h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(siblings)
        .variables([datasource, *(VARIABLES[name] for name in ["cluster", *variables])])
    )


def drill_down(name: str, *labels: str) -> dashboard.DashboardLink:
    """A link from a table's row to a dashboard, with variables set from the row's labels."""
    chosen = "".join(f"&var-{label}=${{__data.fields.{label}:percentencode}}" for label in labels)
    kept = "${datasource:queryparam}&${cluster:queryparam}&${__url_time_range}"
    return dashboard.DashboardLink(TITLES[name]).url(f"/d/cgsight-{name}?{kept}{chosen}")
