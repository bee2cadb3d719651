"""Speed benchmarks; the same as `python -m relrir_torch.cli.bench`."""

from relrir_torch.cli.bench import main

if __name__ == "__main__":
    main()
