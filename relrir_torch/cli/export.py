"""`relrir export`."""

from argparse import Namespace
from dataclasses import asdict

from relrir_torch.cli.output import options, show
from relrir_torch.cli.own_files import check_export, note_output
from relrir_torch.export import export_model


def export(arguments: Namespace) -> None:
    """Write a model as one file, and say what it holds."""
    check_export(arguments)
    settings = options(arguments, "room_volume_m3", "seconds", "own_interval", "imports")
    exported = export_model(arguments.model, arguments.file, **settings)
    note_output(arguments.file)
    show(arguments, asdict(exported) | {"file": str(exported.file)}, str(exported))
