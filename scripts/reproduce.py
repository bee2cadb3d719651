"""The same as `relrir reproduce`. Run with --help to see every key."""

from relrir_torch.cli.reproduce import main

if __name__ == "__main__":
    main()
