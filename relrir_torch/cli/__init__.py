"""Entry points: the only place where Hydra and argparse appear."""
