"""The analytes that a forecast reads, by the names and in the units that people give them."""

import math
import re
from collections.abc import Collection

from brothwatch_models.samples import Bound, Reading, UnitError, convert
from brothwatch_models.samples.units import is_known

_CODES = {
    "ala": "alanine",
    "arg": "arginine",
    "asn": "asparagine",
    "asp": "aspartate",
    "cys": "cysteine",
    "gly": "glycine",
    "his": "histidine",
    "ile": "isoleucine",
    "leu": "leucine",
    "lys": "lysine",
    "met": "methionine",
    "phe": "phenylalanine",
    "pro": "proline",
    "ser": "serine",
    "thr": "threonine",
    "trp": "tryptophan",
    "tyr": "tyrosine",
    "val": "valine",
}
AMINO_ACIDS = tuple(_CODES.values())
# With growth, their rates constrain the network.
EXCHANGES = ("titer", "glucose", "lactate", "glutamate", "glutamine")
VOLUMES = ("volume", "sample_volume")
SOLUTES = (*EXCHANGES, *AMINO_ACIDS, "cystine")
UNITS = {
    **dict.fromkeys(SOLUTES, "mmol/L"),
    **dict.fromkeys(VOLUMES, "mL"),
    "vcd": "10^6 cells/mL",
    "titer": "g/L",
}

_NAMES = {
    **{name.replace("_", " "): name for name in UNITS},
    **_CODES,
    **dict.fromkeys(("viable cell density", "viable density", "vcc"), "vcd"),
    **dict.fromkeys(("titre", "igg", "product"), "titer"),
    **dict.fromkeys(("glc", "gluc"), "glucose"),
    **dict.fromkeys(("lac", "lactic acid"), "lactate"),
    **dict.fromkeys(("glu", "glutamic acid"), "glutamate"),
    **dict.fromkeys(("working volume", "initial volume"), "volume"),
    "gln": "glutamine",
    "aspartic acid": "aspartate",
}
# A feed that is weighed is taken to be as dense as water.
_MILLILITRES = {"ul": 1e-3, "ml": 1.0, "l": 1e3, "m3": 1e6, "g": 1.0, "kg": 1e3}


def analyte(name: str) -> str | None:
    """`leucine` for `Leu` or `L-Leucine`, and None for what a forecast does not read."""
    return _NAMES.get(" ".join(_words(name)).removeprefix("l "))


def overlooked(given: Collection[str]) -> tuple[str, str] | None:
    """A name such as `L-Lysine HCl`, which is not read, and its amino acid, if no other gives it.

    A feed would then be taken to hold none of it.
    """
    read = set(map(analyte, given))
    for name in (each for each in given if not analyte(each)):
        for word in _words(name):
            stems = (each for each in SOLUTES if len(word) > 4 and each[:-1] == word)
            found = _NAMES.get(word) or next(stems, None)
            if found in (*AMINO_ACIDS, "cystine") and found not in read:
                return name, found
    return None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def is_volume(unit: str | None) -> bool:
    return _volume_key(unit) in _MILLILITRES


def split_suffix(name: str) -> tuple[str, str | None]:
    """Take `glc_mM`, `glucose_g_L` or `vcd_1e6_per_ml` apart. Without a unit, that is None."""
    words = re.split(r"[_\s]+", name.strip())
    for cut in range(max(1, len(words) - 4), len(words)):
        rest = [word for word in words[cut:] if word.lower() != "per"]
        unit = "/".join(filter(None, (" ".join(rest[:-1]), *rest[-1:])))
        if is_volume(unit) or (unit and is_known(unit)):
            return "_".join(words[:cut]), unit
    return name.strip(), None


def millilitres(unit: str | None, what: str) -> float:
    """Millilitres in one of a unit."""
    if not is_volume(unit):
        found = f"is in {unit[:30]!r}" if unit else "has no unit"
        raise UnitError(f"{what} {found}: give it in mL, L, g or kg")
    return _MILLILITRES[_volume_key(unit)]


def factor(name: str, unit: str | None) -> float:
    """What turns an analyte's values into its unit in `UNITS`. Only `vcd` may come without."""
    if name in VOLUMES:
        return millilitres(unit, name)
    if not unit and name != "vcd":
        raise UnitError(f"{name} has no unit: give it one, such as {UNITS[name]}")
    # No concentration is in millimetres, so a header in capitals is no doubt.
    return convert(1.0, "mM" if unit in ("MM", "mm") else unit, UNITS[name], name)


def number_of(name: str, reading: Reading) -> float:
    """In the analyte's unit. Below a limit it is half of that, or else zero; above one, NaN."""
    result = reading.result
    if isinstance(result, Bound):
        if result.side == ">" or not result.limit:
            return math.nan if result.side == ">" else 0.0
        result = result.limit / 2
    return result * factor(name, reading.unit)


def _volume_key(unit: str | None) -> str:
    return (unit or "").strip().lower().replace("µ", "u").replace("μ", "u").replace("³", "3")
