"""Benchmarks of truemeans beside its peers. Run `python -m benchmarks --help`."""
