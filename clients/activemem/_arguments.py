"""Names an agent's arguments: alike in every process and on every machine, and without giving them away."""

import dataclasses
import hashlib
import inspect
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from functools import partial
from ipaddress import IPv4Address, IPv6Address
from numbers import Number
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from activemem.settings import tunings

_SPELLED_OUT = (PurePath, UUID, date, time, timedelta, tzinfo, range, Number, IPv4Address, IPv6Address)
_MAX_DEPTH = 12
_ROUNDS = 200_000
"""Of hashing, which make it slow to guess a password from a variant."""


class Arguments:
    """They count by value, whatever their order, and not at all where they equal their defaults. So a parameter
    that is added with a default leaves an agent its cursor."""

    def __init__(self, kind: type, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
        self.opaque: list[str] = []
        """The parameters that hold something whose value cannot be told in full, such as a lock."""
        self._text = ""
        signature = inspect.signature(inspect.getattr_static(kind, "__init__"))
        left_out = tunings(kind) if positional or named else set()
        with suppress(TypeError):  # the constructor is about to say what is wrong
            for name, value in sorted([*signature.bind_partial(None, *positional, **named).arguments.items()][1:]):
                if name not in left_out:
                    self._add(name, value, signature.parameters[name].default)

    def _add(self, name: str, value: object, default: object) -> None:
        opaque: list[type] = []
        text = _spell(value, opaque, ())
        if value is not default and (opaque or text != _spell(default, [], ())):
            self._text += f"{name}={text};"
            self.opaque += [name] if opaque else []

    def variant(self, agent: str) -> str:
        if not self._text:
            return ""
        return hashlib.pbkdf2_hmac("sha256", self._text.encode(errors="replace"), agent.encode(), _ROUNDS, 6).hex()


def _spell(value: Any, opaque: list[type], around: tuple[int, ...]) -> str:
    """Never by `repr` of an unknown type, which may hold an address or leave things out."""

    def spell(part: object) -> str:
        return _spell(part, opaque, (*around, id(value)))

    kind = type(value).__qualname__
    if isinstance(value, Enum):
        return f"{kind}.{value.name}"
    if value is None or isinstance(value, str | bytes):
        return ascii(value)
    if isinstance(value, _SPELLED_OUT):
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if isinstance(value, type) or (inspect.isroutine(value) and "<" not in value.__qualname__):
        owner = None if isinstance(value, type) else getattr(value, "__self__", None)
        return value.__qualname__ + ("" if owner is None or inspect.ismodule(owner) else spell(owner))
    if id(value) not in around and len(around) < _MAX_DEPTH:
        if isinstance(value, list | tuple):
            return f"[{','.join(map(spell, value))}]"
        if isinstance(value, Set | Mapping):
            return f"{{{','.join(sorted(map(spell, value.items() if isinstance(value, Mapping) else value)))}}}"
        if parts := _parts(value, opaque):
            return kind + spell(parts)
    opaque.append(type(value))
    return kind


def _parts(value: Any, opaque: list[type]) -> object:
    """What an object was made from. The rest of its state may differ from run to run."""
    if isinstance(value, re.Pattern):
        return value.pattern, value.flags
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if hasattr(type(value), "get_secret_value"):
        return [value.get_secret_value()]
    if hasattr(type(value), "tobytes"):
        return getattr(value, "shape", None), hashlib.sha256(value.tobytes()).hexdigest()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    with suppress(TypeError, ValueError):  # it has no attributes, or no signature
        state, parameters = vars(value), inspect.signature(type(value)).parameters
        if [each.kind for each in parameters.values()] == [inspect.Parameter.VAR_KEYWORD]:
            return state
        if parameters.keys() - {name.removeprefix("_") for name in state}:
            opaque.append(type(value))
        return {name: each for name, each in state.items() if name.removeprefix("_") in parameters}
    return vars(value) if isinstance(value, SimpleNamespace) else None
