"""`brothwatch demo`."""

from typing import Annotated

import typer

from brothwatch.cli.running import run_until_stopped
from brothwatch.cli.serve import admin_token


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8000,
    interval: Annotated[
        float, typer.Option(min=0.02, max=60, help="Seconds between spectra, 30 min of a batch.")
    ] = 0.25,
) -> None:
    """Fit models on simulated history, then watch a Raman and a fluorescence reactor.

    Everything is kept in a temporary folder, which is removed at Ctrl-C.
    """
    from brothwatch.demo import run_demo

    run_until_stopped(run_demo(port, interval, admin_token()))
