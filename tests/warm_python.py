"""Running a script in a new process, without the seconds that importing the large libraries takes.

Run as a program, this file imports those libraries and then forks once for each script. It imports nothing of the
package, so a script meets the package and the user's code as any new process does. The forks share the libraries and
the seed of `hash`. A test of what is imported, or of what differs between interpreters, must use `subprocess`.
"""

import gc
import importlib
import json
import os
import runpy
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

# W&B is left out, because the package asks whether it has been imported.
LIBRARIES = (
    "torch",
    "torch._dynamo",
    "hydra",
    "matplotlib.backends.backend_agg",
    "matplotlib.figure",
    "numba",
    "pandas",
    "pydantic",
    "pytorch_lightning",
    "scipy.signal",
    "xgboost",
)


@contextmanager
def started() -> Iterator:
    """Yield a function like `subprocess.run([sys.executable, script, *words], capture_output=True, text=True)`.

    Its `env` holds only the variables that differ from this process's. Each script leads a process group of its own.
    """
    command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | {"PYTHONPATH": ""}) as server:

        def run(script: Path | str, *words: object, cwd: Path | str = ".", env: Mapping[str, object] | None = None):
            with TemporaryDirectory() as folder:
                argv, outputs = [script, *words], [Path(folder, name) for name in ("stdout", "stderr")]
                request = {"argv": argv, "cwd": Path(cwd).resolve(), "env": {**os.environ, **(env or {})}}
                print(json.dumps(request | {"outputs": outputs}, default=str), file=server.stdin, flush=True)
                status = int(server.stdout.readline())
                return subprocess.CompletedProcess(argv, status, *(path.read_text() for path in outputs))

        try:
            yield run
        finally:
            server.terminate()  # Closing its input would not end it while a fork of this process holds the pipe.


def _serve() -> None:
    for name in LIBRARIES:
        importlib.import_module(name)
    gc.freeze()  # A collection in a fork would otherwise copy all of the libraries' memory.
    for line in sys.stdin:
        if not (child := os.fork()):
            return _run_script(**json.loads(line))  # The fork then ends as any Python program does.
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _run_script(argv: list[str], cwd: str, env: dict[str, str], outputs: list[str]) -> None:
    os.setsid()
    for descriptor, path in enumerate([os.devnull, *outputs]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update({name: str(value) for name, value in env.items()})
    script = os.path.abspath(argv[0])
    sys.argv[:] = map(str, argv)
    sys.path[:0] = [os.path.dirname(script), *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    _serve()
