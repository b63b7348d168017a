"""`brothwatch deploy`."""

from pathlib import Path
from typing import Annotated

import typer

from brothwatch.cli.connecting import LOCAL_URL, Token, Url, connected
from brothwatch.cli.output import printable
from brothwatch_models.errors import InputError

# The service's remedies name the keys of its request.
_OPTIONS = {
    '"replaces":': "--replaces",
    '"mode": "shadow"': "--shadow",
    '"interval_s"': "--interval",
    'with "instrument"': "with --instrument",
    'with "names"': 'with "names" in POST /deployments',
}


def deploy(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file of any kind.")],
    instrument: Annotated[
        str | None, typer.Option(metavar="ID", help="The instrument that it reads.")
    ] = None,
    reactor: Annotated[
        str | None, typer.Option(metavar="ID", help="For a model that reads named values.")
    ] = None,
    product: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only for this product's batches.")
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Score and store, but serve nothing.")
    ] = False,
    replaces: Annotated[
        int | None, typer.Option(metavar="N", help="A deployment to end in the same step.")
    ] = None,
    interval: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For a model that counts samples.")
    ] = None,
    url: Url = LOCAL_URL,
    token: Token = None,
) -> None:
    """Upload a model to a running service, and put it to work from the next measurement on."""
    if (instrument is None) == (reactor is None):
        raise InputError("give either --instrument or --reactor")
    with connected(url, token) as client:
        try:
            made = client.deploy(
                client.upload_model(model_file),
                instrument,
                "shadow" if shadow else "live",
                reactor=reactor,
                product=product,
                replaces=replaces,
                interval_s=interval,
            )
        except InputError as error:
            message = str(error)
            for key, option in _OPTIONS.items():
                message = message.replace(key, option)
            raise InputError(f"{model_file} was not deployed: {message}") from None
    print(
        printable(
            f"Deployment {made['id']}: {made['kind']} {made['model']} is {made['mode']} on "
            f"{instrument or reactor}"
        )
    )
