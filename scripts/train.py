"""The same as `relrir train`. Run with --help to see every key."""

from relrir_torch.cli.train import main

if __name__ == "__main__":
    main()
