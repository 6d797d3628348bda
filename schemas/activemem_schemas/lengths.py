"""Lengths as people write them. One without a unit is refused: "30" may be centimetres or metres."""

import re

from activemem_schemas.errors import InputError

_METRES = {
    r"mm|millimet(?:re|er)s?": 0.001,
    r"cm|centimet(?:re|er)s?": 0.01,
    r"m|met(?:re|er)s?": 1.0,
    r"km|kilomet(?:re|er)s?": 1000.0,
    r"in|inch(?:es)?": 0.0254,
    r"ft|foot|feet": 0.3048,
    r"yd|yards?": 0.9144,
}
UNITS = "|".join(_METRES)
"""As a pattern."""


def parse_length(text: str) -> float:
    """In metres."""
    found = re.fullmatch(rf"(\d{{1,6}}(?:\.\d*)?|\.\d+) ?({UNITS})", text.strip().lower())
    if not found or not float(found[1]):
        raise InputError(f"{text!r} is no length: give a number above 0 and its unit, as in 30cm, 1.5m or 2ft")
    return round(float(found[1]) * next(size for unit, size in _METRES.items() if re.fullmatch(unit, found[2])), 9)


def spell_length(metres: float) -> str:
    if metres >= 1:
        return f"{round(metres, 2):g} m"
    return f"{round(metres * 100, 1):g} cm"
