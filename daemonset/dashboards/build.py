"""Writes every dashboard as JSON into the directory given."""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

import agent
import memory
import nodes
import throttling


def in_plain_view(fields: dict[str, object]) -> dict[str, object]:
    """Drops the SDK's default placement, which folds links and annotation switches into a menu."""
    return {name: value for name, value in fields.items() if (name, value) != ("placement", "inControlsMenu")}


def main(directory: Path) -> None:
    for module in (agent, memory, nodes, throttling):
        dashboard = module.dashboard().build()
        for number, panel in enumerate(dashboard.panels or [], start=1):
            panel.id_val = number
        plain = json.loads(json.dumps(dashboard, cls=JSONEncoder), object_hook=in_plain_view)
        text = json.dumps(plain, indent=1, sort_keys=True)
        (directory / f"{module.__name__}.json").write_text(text + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
