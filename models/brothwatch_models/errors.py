"""Errors that a user can mend."""


class InputError(ValueError):
    """Bad input. The message names the thing, the value found and the remedy."""


class AxisMismatchError(InputError):
    """Values lie on an axis that a model cannot read."""


class ModelFileError(InputError):
    """A model file is damaged, or is not a model file."""
