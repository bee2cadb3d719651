"""A W&B workspace from a layout file. Needs the `dashboard` extra."""

from pathlib import Path
from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces
import yaml


def build_workspace(layout_path: Path, entity: str, project: str) -> workspaces.Workspace:
    """One section per grouping, with a bar chart per metric and one chart of all that match its pattern.

    Nothing is sent until its `save()`.
    """
    layout = yaml.safe_load(layout_path.read_text(encoding="utf-8"))
    return workspaces.Workspace(
        entity=entity, project=project, name=layout["name"], sections=list(map(_section, layout["sections"]))
    )


def _section(section: dict[str, Any]) -> workspaces.Section:
    grouped: dict[str, Any] = {"groupby": panels.Config(section["by"]), "groupby_aggfunc": "mean"}
    charts: list[Any] = [panels.BarPlot(title=metric, metrics=[metric], **grouped) for metric in section["metrics"]]
    if pattern := section.get("pattern"):  # Only a line plot takes one. W&B draws it as bars if runs log one value.
        charts.insert(0, panels.LinePlot(title="Every model and baseline", metric_regex=pattern, **grouped))
    return workspaces.Section(name=section["title"], panels=charts, is_open=True)
