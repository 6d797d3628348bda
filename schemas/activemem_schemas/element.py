"""Maps pydantic models to XML elements and back.

Plain values are attributes, and tuples are attributes with spaces between the items. Nested models and `Text` are
child elements, repeated for a list. Underscores in field names become hyphens.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

from lxml import etree
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, PrivateAttr
from typing_extensions import Self

from activemem_schemas.fields import AsText
from activemem_schemas.model import MAY_DEFER_BUILD
from activemem_schemas.names import M, format_time

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Metadata:
    """Marks a field that is stored as the attribute `m:NAME`."""

    name: str


class Element(BaseModel):
    """A part of a document. It is immutable: `changed` makes a copy that differs."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=MAY_DEFER_BUILD)

    def changed(self, **values: Any) -> Self:
        return type(self)(**{**self.__dict__, **values})

    def blobs(self) -> Iterator["Blob"]:
        for slot in slots(type(self)):
            if slot.model:
                for child in slot.values(self):
                    yield from child.blobs()


class Blob(Element):
    """Binary data, named by its hash. One made by `Blob.of` is uploaded with the document that holds it."""

    sha256: Annotated[str, Metadata("blob"), Field(pattern="^[0-9a-f]{64}$")]
    _data: bytes | None = PrivateAttr(None)

    @classmethod
    def of(cls, data: "bytes | bytearray | memoryview | NDArray[Any]") -> Self:
        """An array loses nothing: an image (BGR, or grey) becomes a PNG, and any other NumPy's `.npy`."""
        if isinstance(data, bytes | bytearray | memoryview):
            data = bytes(data)
        else:
            from activemem_schemas.arrays import encode_array  # NumPy is slow to import

            data = encode_array(data)
        blob = cls(sha256=hashlib.sha256(data).hexdigest())
        blob._data = data
        return blob

    @property
    def data(self) -> bytes | None:
        """The bytes, if this process made the blob; otherwise ask `Memory.read`."""
        return self._data

    def blobs(self) -> Iterator["Blob"]:
        yield self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and self.sha256 == other.sha256

    def __hash__(self) -> int:
        return hash(self.sha256)


@dataclass(frozen=True)
class Slot:
    """Where one field lives in the XML."""

    field: str
    name: str
    annotation: Any
    notes: tuple[Any, ...]
    required: bool
    has_default: bool
    """Whether it gets a value other than None when it is absent."""
    needs_none: bool
    """Whether it may be None, but has no default to say so when it is absent."""
    repeated: bool
    spaced: bool
    model: type[Element] | None
    is_child: bool

    def values(self, element: Element) -> list[Any]:
        value = getattr(element, self.field)
        if value is None:
            return []
        return value if self.repeated else [value]


def unwrap(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """The type inside `Annotated` and `| None`, and the notes met on the way."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        inner, notes = unwrap(arguments[0])
        return inner, (*notes, *arguments[1:])
    if origin in (Union, UnionType):
        choices = [argument for argument in arguments if argument is not NoneType]
        if len(choices) > 1:
            raise TypeError(f"a field has one type, or that type or None; {annotation} has several")
        return unwrap(choices[0])
    return annotation, ()


@cache
def slots(model: type[Element]) -> tuple[Slot, ...]:
    found = []
    for field, info in model.model_fields.items():
        kind, notes = unwrap(info.annotation)
        repeated = get_origin(kind) is list
        if repeated:
            kind, notes = unwrap(get_args(kind)[0])
        else:
            notes = (*notes, *info.metadata)
        nested = kind if not get_origin(kind) and isinstance(kind, type) and issubclass(kind, Element) else None
        name = next((M + note.name for note in notes if isinstance(note, Metadata)), field.replace("_", "-"))
        is_child = repeated or nested is not None or AsText in notes
        spaced = get_origin(kind) is tuple
        items = [unwrap(each)[0] for each in get_args(kind) if each is not ...] if spaced else [kind]
        if not nested and not all(map(_is_plain, items)):
            raise TypeError(
                f"{model.__name__}.{field} cannot be stored as {info.annotation}: use str, int, float, bool, datetime, "
                "a Literal of strings, a tuple or list of those, an Element, or a Blob for bytes and arrays"
            )
        needs_none = info.is_required() and NoneType in get_args(info.annotation)
        required = info.is_required() and not needs_none
        has_default = not info.is_required() and info.default is not None
        found.append(
            Slot(field, name, kind, notes, required, has_default, needs_none, repeated, spaced, nested, is_child)
        )
    return tuple(found)


def _is_plain(kind: Any) -> bool:
    if get_origin(kind) is Literal:
        return all(isinstance(choice, str) for choice in get_args(kind))
    return kind in (str, int, float, bool, datetime, AwareDatetime)


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, tuple):
        if odd := [item for item in value if isinstance(item, str) and item.split() != [item]]:
            raise ValueError(f"a tuple's items are kept apart by spaces, so {odd[0]!r} needs a list")
        return " ".join(map(_spell, value))
    return str(value)


def write(element: Element, node: etree._Element, prefix: str = "") -> None:
    """Fill `node`. `prefix` is the children's namespace in braces, or nothing."""
    for slot in slots(type(element)):
        if slot.has_default and getattr(element, slot.field) is None:
            raise ValueError(f"{slot.field} is None, and would be read back as its default; let None be the default")
        for value in slot.values(element):
            if slot.model:
                write(value, etree.SubElement(node, prefix + slot.name), prefix)
            elif slot.is_child:
                etree.SubElement(node, prefix + slot.name).text = _spell(value)
            elif (text := _spell(value)) or not slot.name.startswith(M):
                node.set(slot.name, text)


def read(model: type[Element], node: etree._Element, prefix: str = "") -> dict[str, Any]:
    """The values in `node`, for `model` to validate. What the model does not know is passed over."""
    values: dict[str, Any] = {}
    for slot in slots(model):
        if slot.needs_none:
            values[slot.field] = None
        if slot.is_child:
            children = [_read_child(slot, child, prefix) for child in node.iterchildren(prefix + slot.name)]
            if slot.repeated or children:
                values[slot.field] = children if slot.repeated else children[0]
        elif (text := node.get(slot.name)) is not None:
            values[slot.field] = text.split() if slot.spaced else text
    return values


def _read_child(slot: Slot, node: etree._Element, prefix: str) -> object:
    if slot.model:
        return read(slot.model, node, prefix)
    text = str(node.xpath("string()"))
    return text.split() if slot.spaced else text
