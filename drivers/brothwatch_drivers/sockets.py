"""Listening on an address, for the service and for simulators."""

import socket

from brothwatch_models.errors import InputError


def url(scheme: str, host: str, port: int) -> str:
    """With an IPv6 address in brackets."""
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def listen(host: str, port: int) -> socket.socket:
    """A listening socket, or an `InputError`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host} port {port} ({error}): "
            "choose another port, or 0 for a free one"
        ) from None
