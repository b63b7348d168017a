"""What the steps that look back remember of one batch."""

from dataclasses import dataclass

from brothwatch_models.preprocessing import Past


@dataclass(slots=True, eq=False)
class Memory:
    """One batch so far, for one scorer. `Scorer.recall` makes it, and `Scorer.score` moves it on.

    Attributes
    ----------
    pasts : dict
        By the digest of each chain that looks back.
    """

    pasts: dict[str, Past]

    def copy(self) -> "Memory":
        """A memory that moves on by itself. It is cheap, as the arrays are shared."""
        return Memory(dict(self.pasts))
