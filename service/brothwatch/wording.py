"""Phrases that the commands and the service share."""


def counted(count: int, one: str, many: str = "") -> str:
    """`1 row`, `2 rows`."""
    return f"{count} {one if count == 1 else many or one + 's'}"


def printable(text: str) -> str:
    """Text from outside without the control characters that would act on a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
