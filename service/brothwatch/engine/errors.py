"""Why the engine refuses a request, beyond plain bad input."""

from brothwatch_models.errors import InputError


class NotFoundError(InputError):
    """The thing named does not exist."""


class ConflictError(InputError):
    """The request contradicts what is stored."""


class OverloadedError(Exception):
    """The writer's queue is full. Nothing was stored, and the request may be repeated."""
