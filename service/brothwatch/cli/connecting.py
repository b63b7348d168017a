"""What the commands that call a running service share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from brothwatch.cli.serve import TOKEN_VARIABLE
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch.client import Client

LOCAL_URL = "http://127.0.0.1:8000"

Url = Annotated[
    str,
    typer.Option(
        "--url",
        metavar="URL",
        envvar="BROTHWATCH_URL",
        help="The service; a standby after a comma.",
    ),
]
Token = Annotated[
    str | None,
    typer.Option(
        envvar=["BROTHWATCH_TOKEN", TOKEN_VARIABLE],
        show_default=False,
        help="Better set in the environment, where other users cannot see it.",
    ),
]
Timezone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="Of times in a file that have none.")
]
DateOrder = Annotated[
    Literal["day-first", "month-first"] | None, typer.Option(help="Of dates such as 02/03/2026.")
]


@contextmanager
def connected(url: str, token: str | None) -> Iterator["Client"]:
    if not token:
        raise InputError(
            "no token: set BROTHWATCH_TOKEN to one that the service accepts, such as the one "
            "that it printed at its first start"
        )
    from brothwatch.client import Client

    with closing(Client(url, token.strip())) as client:
        yield client
