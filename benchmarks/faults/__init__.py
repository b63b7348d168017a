"""The fault campaign. `python -m benchmarks.faults --help` lists its scenarios."""
