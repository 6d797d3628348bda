"""The settings of a class are its constructor's parameters. This lists them, checks them, and makes the instance."""

import ast
import dataclasses
import inspect
import json
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from itertools import pairwise
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from activemem_schemas.errors import InputError

REQUIRED: Any = inspect.Parameter.empty

_T = TypeVar("_T")
_TUNING = object()
Tuning = Annotated[_T, _TUNING]
"""`threshold: Tuning[float]` marks a setting that is no part of an agent's variant. Copies that differ only in such
settings are one agent: they share a cursor, and one works at a time."""


class _Unknown:
    """Stands for a type that cannot be looked up. Only Python can give such a parameter."""


@dataclass(frozen=True)
class Flag:
    """A value from the command line, where everything is text. A file's values must have the right type."""

    name: str
    value: object


@dataclass(frozen=True)
class Setting:
    kind: Any
    default: Any
    meaning: str
    adapter: TypeAdapter[Any]

    def read(self, given: object, name: str) -> Any:
        try:
            if isinstance(given, Flag):
                return self._read_flag(given.value)
            return self.adapter.validate_json(json.dumps(given, default=str), strict=True)
        except ValidationError as error:
            name, shown = (given.name, given.value) if isinstance(given, Flag) else (name, given)
            why = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input", "it").replace("JSON ", "")
            raise InputError(f"{name} cannot be {shown!r}: {why}") from None

    def _read_flag(self, words: object) -> Any:
        """As text, or else as JSON, which is the only way to spell a dict or `Literal[2]`."""
        try:
            return self.adapter.validate_python(words)
        except ValidationError:
            with suppress(ValidationError):
                return self.adapter.validate_json(f"[{','.join(words)}]" if isinstance(words, list) else str(words))
            raise


@dataclass(frozen=True)
class Section:
    """Settings that are made into one object. A parameter that is a dataclass or a pydantic model is one too."""

    make: Callable[..., Any]
    members: Mapping[str, "Setting | Section"]
    meaning: str = ""
    required: bool = False
    """Whether the object must be made even if none of its settings is given."""

    @classmethod
    def of(cls, kind: type, default: Any = REQUIRED, around: tuple[type, ...] = ()) -> "Section":
        """The members' defaults are those of `default`, if that is an instance."""
        members: dict[str, Setting | Section] = {}
        meanings, inherited, required = _docstrings(kind), {}, False
        for name, annotation, usual in _parameters(kind):
            if isinstance(default, kind):
                usual = inherited[name] = getattr(default, name)
            required |= usual is REQUIRED
            inner, notes = _unwrap(annotation)
            described = [note.description for note in notes if isinstance(note, FieldInfo) and note.description]
            meaning = meanings.get(name, "".join(described))
            with suppress(PydanticUserError, InputError):  # a lock, say, which only Python can give
                if not _has_fields(inner):
                    adapter = TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
                    members[name] = Setting(inner, usual, meaning, adapter)
                elif inner not in around:
                    nested = cls.of(inner, usual, (*around, inner))
                    members[name] = dataclasses.replace(nested, meaning=meaning, required=usual is REQUIRED)
            if name not in members and usual is REQUIRED:
                raise InputError(
                    f"the `{name}` of {kind.__name__} can only be given in Python: "
                    f"end the program with `{kind.__name__}(...).run()`"
                )
        return cls(partial(kind, **inherited), members, required=required)

    def flattened(self) -> "Section":
        """If all settings are in one object, its name is left out: `--looks`, not `--settings.looks`."""
        match list(self.members.items()):
            case [(name, Section() as only)]:
                return Section(
                    lambda **values: self.make(**{name: only.make(**values)}), only.members, required=only.required
                )
        return self

    def settings(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Setting]]:
        for name, member in self.members.items():
            yield from member.settings((*path, name)) if isinstance(member, Section) else [((*path, name), member)]

    def values(self, given: object, table: str, path: tuple[str, ...] = ()) -> dict[str, Any]:
        """The arguments for `make`. `table` says where in a file they would stand."""
        where, values = ".".join((table, *path)), {}
        given = check_names(given, self.members, where)
        for name, member in self.members.items():
            if isinstance(member, Section):
                if name in given or member.required:
                    values[name] = member.build(given.get(name, {}), table, (*path, name))
            elif name in given:
                values[name] = member.read(given[name], f"{where}.{name}")
            elif member.default is REQUIRED:
                raise InputError(f"{name} has no default: give {flag((*path, name))}, or set it under [{where}]")
        return values

    def build(self, given: object, table: str, path: tuple[str, ...] = ()) -> Any:
        values = self.values(given, table, path)
        try:
            return self.make(**values)
        except ValueError as error:
            why = (
                error.errors()[0]["msg"].removeprefix("Value error, ") if isinstance(error, ValidationError) else error
            )
            raise InputError(f"{'.'.join((table, *path))}: {why}") from None


def flag(path: tuple[str, ...]) -> str:
    return "--" + ".".join(path).replace("_", "-")


def check_names(table: object, known: Collection[str], where: str) -> Mapping[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"{where} is a table, as in [{where}]; not {table!r}")
    for name in table:
        if name not in known:
            raise InputError(f"there is no setting {f'{where}.' if where else ''}{name}; {suggest(name, known)}")
    return table


def suggest(name: str, known: Collection[str]) -> str:
    if near := get_close_matches(name, known, 1, 0.7):
        return f"did you mean {near[0]}?"
    return f"choose from {', '.join(known)}" if known else "there are none"


def tunings(kind: type) -> set[str]:
    return {name for name, annotation, _ in _parameters(kind, factories=False) if _TUNING in _unwrap(annotation)[1]}


def _has_fields(kind: Any) -> bool:
    is_class = isinstance(kind, type) and not get_origin(kind)
    return is_class and (dataclasses.is_dataclass(kind) or issubclass(kind, BaseModel))


def _unwrap(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """The type inside `Annotated` and `| None`, and the notes met on the way."""
    origin, parts = get_origin(annotation), [part for part in get_args(annotation) if part is not NoneType]
    if origin is Annotated or (origin in (Union, UnionType) and len(parts) == 1):
        inner, notes = _unwrap(parts[0])
        return inner, (*notes, *parts[1:])
    return annotation, ()


def _parameters(kind: type, *, factories: bool = True) -> Iterator[tuple[str, Any, Any]]:
    """Each one's name, type and default. One without a type has that of its default."""
    if issubclass(kind, BaseModel):
        for name, info in kind.model_fields.items():
            usual = REQUIRED if info.is_required() else info.get_default(call_default_factory=True)
            yield name, Annotated[(info.annotation, *info.metadata, Field(description=info.description))], usual
        return
    constructor = inspect.getattr_static(kind, "__init__")
    fields = {each.name: each for each in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}
    for each in list(inspect.signature(constructor).parameters.values())[1:]:
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            factory = getattr(fields.get(each.name), "default_factory", None)
            usual = factory() if callable(factory) and factories else each.default
            untyped = Any if usual is REQUIRED or usual is None else type(usual)
            yield (
                each.name,
                untyped if each.annotation is each.empty else _resolved(each.annotation, constructor),
                usual,
            )


def _resolved(annotation: Any, function: Any) -> Any:
    """One at a time, so that a type that only type checkers can read does not take the others' with it."""
    try:
        hinted = SimpleNamespace(__annotations__={"": annotation})
        return get_type_hints(hinted, inspect.unwrap(function).__globals__, include_extras=True)[""]
    except (NameError, TypeError, SyntaxError, AttributeError):
        return _Unknown


def _docstrings(kind: type) -> dict[str, str]:
    """The strings that follow a class's fields, which Python itself does not keep."""
    found = {}
    for each in reversed(kind.__mro__):
        with suppress(OSError, TypeError, SyntaxError):  # it has no source
            for pair in pairwise(getattr(ast.parse(textwrap.dedent(inspect.getsource(each))).body[0], "body", ())):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        found[name] = " ".join(text.split())
    return found
