"""The whole service on simulated batches, on a clock that runs with them."""

from brothwatch.demo.running import run_demo

__all__ = ["run_demo"]
