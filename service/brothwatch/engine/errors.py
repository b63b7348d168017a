"""Why the engine refuses a request, beyond plain bad input."""

from brothwatch_models.errors import InputError


class NotFoundError(InputError):
    """The thing named does not exist."""


class ConflictError(InputError):
    """The request contradicts what is stored."""


class OverloadedError(Exception):
    """The writer's queue is full. Nothing was stored, and the request may be repeated."""


class AccessError(InputError):
    """The caller has not proved who it is."""


class ThrottledError(InputError):
    """Too many passwords were wrong. This one has not been checked."""

    def __init__(self, wait_s: int) -> None:
        super().__init__(f"too many wrong passwords: try again in {wait_s} s")
        self.wait_s = wait_s


class StandingByError(OverloadedError):
    """Another service holds the lease."""


class GoneError(InputError):
    """Retention has deleted what is needed."""
