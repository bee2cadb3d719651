"""The same as `relrir generate`. Run with --help to see every key."""

from relrir_torch.cli.generate import main

if __name__ == "__main__":
    main()
