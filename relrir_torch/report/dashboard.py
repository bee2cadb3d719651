"""A W&B workspace from a layout file. Needs the `dashboard` extra."""

from pathlib import Path

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces
import yaml


def build_workspace(layout_path: Path, entity: str, project: str) -> workspaces.Workspace:
    """One section per grouping, with one bar chart per metric. Nothing is sent until its `save()`."""
    layout = yaml.safe_load(layout_path.read_text(encoding="utf-8"))
    sections = [
        workspaces.Section(
            name=section["title"],
            panels=[
                panels.BarPlot(
                    title=metric, metrics=[metric], groupby=panels.Config(section["by"]), groupby_aggfunc="mean"
                )
                for metric in section["metrics"]
            ],
            is_open=True,
        )
        for section in layout["sections"]
    ]
    return workspaces.Workspace(entity=entity, project=project, name=layout["name"], sections=sections)
