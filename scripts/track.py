"""Evaluate the tracker on simulated walks. Run with --help to see every key."""

from relrir_torch.cli.track_evaluation import main

if __name__ == "__main__":
    main()
