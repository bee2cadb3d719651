"""Speed benchmarks. Run them on an idle machine."""

import argparse
import json
import sys
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.suites import DEFAULT_SUITES, SUITES, Setting
from relrir_torch.cli.failure import one_line_errors
from relrir_torch.device import environment, resolve_device
from relrir_torch.errors import InputError, require
from relrir_torch.storage import check_writable, write_json

FORMAT_VERSION = 1


def run_suites(names: Sequence[str], setting: Setting, out: Path | None) -> list[str]:
    """Print and save each result as it is measured. Returns the suites that failed; they stop no other."""
    results: dict[str, Any] = {"hardware": environment.hardware(setting.device), "versions": environment.versions()}
    print(results["hardware"], flush=True)

    def keep(suite: str, name: str, result: Any) -> None:
        rounded = json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text):.3g}"))
        results.setdefault(suite, {})[name] = rounded
        print(f"{suite}: {name}: {json.dumps(rounded)}", flush=True)
        if out:
            write_json(out, results, FORMAT_VERSION)

    for suite in names:
        try:
            for name, result in SUITES[suite](setting):
                keep(suite, name, result)
        except Exception as error:
            if not isinstance(error, InputError | ModuleNotFoundError):
                traceback.print_exc()
            keep(suite, "failed", f"{type(error).__name__}: {error}")
    return [suite for suite in names if "failed" in results.get(suite, {})]


def main(words: Sequence[str] | None = None) -> None:
    """Run the named suites, or all that suit the device."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all that suit the device)")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--out", type=Path, help="a JSON file for the results, rewritten after each")
    parser.add_argument("--speech", type=Path, help="a folder of speech to use instead of the built-in sample")
    parser.add_argument("--baseline", type=Path, help="another checkout, which is timed beside ours")
    arguments = parser.parse_args(words)
    with one_line_errors(), tempfile.TemporaryDirectory() as scratch:
        device = resolve_device(arguments.device)
        names = arguments.suites or [*DEFAULT_SUITES[device.type], *["against"] * bool(arguments.baseline)]
        for name in names:
            require(name in SUITES, f"there is no suite {name!r}; choose from {', '.join(SUITES)}")
        for folder in (arguments.speech, arguments.baseline):
            require(not folder or folder.is_dir(), f"the folder {folder} does not exist")
        if arguments.out:
            check_writable(arguments.out)
        failed = run_suites(names, Setting(device, Path(scratch), arguments.speech, arguments.baseline), arguments.out)
    if failed:
        sys.exit(f"error: these suites failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
