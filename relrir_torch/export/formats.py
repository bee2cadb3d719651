"""Tracing a module, and writing and reopening its graph as a `.pt2` or an `.onnx` file."""

import builtins
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.export import Dim, ExportedProgram

from relrir_torch.errors import InputError, require

FORMAT_VERSION = 1
OUTPUTS = ("distance_m", "interval_m")
DESCRIPTION_KEY = "relrir.json"
Inputs = Mapping[str, torch.Tensor]
Runner = Callable[[Inputs], Sequence[np.ndarray]]


def check_format(file: Path) -> None:
    """Raise unless a file of that name can be made."""
    require(file.suffix in (".pt2", ".onnx"), f"{file} must end in .pt2 or .onnx, in lower case")
    if file.suffix == ".onnx":
        try:
            import onnxruntime  # noqa: F401
            import onnxscript  # noqa: F401
        except ModuleNotFoundError as error:
            raise InputError("an .onnx file needs more packages: pip install onnx onnxscript onnxruntime") from error


@contextmanager
def _symbolic_len() -> Iterator[None]:
    """Python's `len` gives a plain number, so any `len(batch)`, ours or a user's, would fix the batch's size."""
    plain = builtins.len
    # Dynamo, which traces loops, lists the builtins at its first use. That list must hold the plain `len`.
    torch.compile(lambda values: values * len(values), backend="eager")(torch.ones(1))
    builtins.len = lambda sized: sized.shape[0] if isinstance(sized, torch.Tensor) and sized.ndim else plain(sized)
    try:
        yield
    finally:
        builtins.len = plain


def trace(module: nn.Module, inputs: Inputs, any_length: bool) -> ExportedProgram:
    """The graph for any number of rows and, if asked, of samples. `inputs` need at least two rows."""
    examples, axes = tuple(inputs.values()), {0: Dim("batch", min=1)} | ({1: Dim("time", min=1)} if any_length else {})
    shapes = torch.export.ShapesCollection()
    for example in examples:
        shapes[example] = axes
    with torch.no_grad():
        module(*examples)  # What is cached at the first use must be cached with its values.
        with _symbolic_len():
            program = torch.export.export(module, examples, dynamic_shapes=shapes)
    program.example_inputs = None
    return program


def write(program: ExportedProgram, input_names: Sequence[str], description: dict[str, Any], file: Path) -> None:
    """Write it, without the notes on each operation, which hold the paths of the author's source files."""
    text = json.dumps({"format_version": FORMAT_VERSION, **description})
    if file.suffix == ".onnx":
        _write_onnx(program, input_names, text, file)
        return
    for name, constant in program.constants.items():
        if isinstance(constant, torch.Tensor):
            # torch warns of one that does not fill its memory in order.
            program.constants[name] = constant.clone(memory_format=torch.contiguous_format)
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            node.meta.pop("stack_trace", None)
            node.meta.pop("from_node", None)
    torch.export.save(program, file, extra_files={DESCRIPTION_KEY: text})


def _write_onnx(program: ExportedProgram, input_names: Sequence[str], text: str, file: Path) -> None:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    from relrir_torch.export.onnx_operators import decompositions

    # It would warn of each of torchvision's operators, which nothing here uses.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    # The optimiser would take minutes, and ONNX Runtime does the same work when it opens the file.
    converted = torch.onnx.export(
        program.run_decompositions(decompositions()),
        input_names=input_names,
        output_names=OUTPUTS,
        optimize=False,
        verbose=False,
    )
    assert converted
    ClearMetadataAndDocStringPass()(converted.model)
    converted.model.metadata_props[DESCRIPTION_KEY] = text
    converted.save(file, external_data=False)


def reopen(file: Path) -> Runner:
    """A function that runs the file as its user would. An `.onnx` file runs on one thread."""
    if file.suffix == ".pt2":
        module = torch.export.load(file).module()
        return lambda inputs: [each.detach().numpy() for each in module(*inputs.values())]
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3  # only errors
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(OUTPUTS, {name: each.numpy() for name, each in inputs.items()})
