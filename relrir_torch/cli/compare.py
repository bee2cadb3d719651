"""`relrir compare`."""

from argparse import Namespace

from relrir_torch.cli.printing import print_text
from relrir_torch.pipeline.comparison import compare_folders
from relrir_torch.report.comparison_tables import terminal_text


def compare(arguments: Namespace) -> None:
    """Compare finished runs."""
    comparison = compare_folders(arguments.folders, arguments.out, force=arguments.force)
    print_text(f"{terminal_text(comparison)}\n\nWritten to {arguments.out}")
