"""Save dashboards/dashboard.yaml as a view in a W&B project. Needs an account."""

import argparse
from pathlib import Path

from relrir_torch.report.dashboard import build_workspace

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entity")
    parser.add_argument("--project", default="relrir_torch")
    arguments = parser.parse_args()
    layout = Path(__file__).parents[1] / "dashboards" / "dashboard.yaml"
    print(build_workspace(layout, arguments.entity, arguments.project).save().url)
