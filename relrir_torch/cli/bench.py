"""Speed benchmarks. Run them on an idle machine."""

import argparse
import importlib.util
import json
from pathlib import Path

from relrir_torch import environment
from relrir_torch.cli.failure import one_line_errors
from relrir_torch.device import resolve_device
from relrir_torch.errors import require
from relrir_torch.storage import write_json


def main() -> None:
    """Print each result as it is measured, and with --out save them all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--out", type=Path, help="a JSON file for the results")
    arguments = parser.parse_args()
    with one_line_errors():
        device = resolve_device(arguments.device)
        if device.type == "cuda":
            from relrir_torch.benchmarks import gpu

            measurements = gpu.measure(device)
        else:
            require(
                importlib.util.find_spec("pyroomacoustics"),
                "the CPU benchmark needs `pip install pyroomacoustics`",
            )
            from relrir_torch.benchmarks import cpu

            measurements = cpu.measure()
        results = {"hardware": environment.hardware(device), "versions": environment.versions()}
        print(results["hardware"], flush=True)
        for name, result in measurements:
            results[name] = json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text):.3g}"))
            print(name, json.dumps(results[name], indent=1), flush=True)
        if arguments.out:
            write_json(arguments.out, results, 1)


if __name__ == "__main__":
    main()
