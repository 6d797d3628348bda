"""A document as JSON: the fields of its class if it is built in, or else those that its XSD declares."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from lxml import etree

from activemem_schemas import element
from activemem_schemas.document import Document, built_in_kinds, parse_xml
from activemem_schemas.errors import InputError
from activemem_schemas.names import NAMESPACE, M

_XS_NAMESPACE = "http://www.w3.org/2001/XMLSchema"
_XS = f"{{{_XS_NAMESPACE}}}"
_SIZES = ("Long", "Int", "Short", "Byte")
_INTEGERS = {"integer", "positiveInteger", "negativeInteger", "nonNegativeInteger", "nonPositiveInteger"}
_INTEGERS |= {name for size in _SIZES for name in (size.lower(), f"unsigned{size}")}

_Reader = Callable[[etree._Element], Any]


class _NoJsonForm(ValueError):
    """JSON would lose something, such as the order of mixed content."""


class _Field(NamedTuple):
    name: str
    read: _Reader


def json_form(xml: str | None, xsd: str | None = None) -> dict[str, Any] | None:
    """None for an untyped kind, or a version that its type no longer fits. `xsd` is one that a user registered."""
    if xml is None:
        return None
    try:
        root = parse_xml(xml)
        if xsd is None:
            kind = built_in_kinds().get(root.tag)
            return kind.from_xml(root).model_dump(mode="json") if kind else None
        if (read := _reader(xsd, etree.QName(root).localname)) is None:
            return None
        metadata, fields = Document.model_validate(element.read(Document, root)).model_dump(mode="json"), read(root)
        return metadata | (fields if isinstance(fields, dict) else {"value": fields})
    except (InputError, ValueError):
        return None


@lru_cache(64)
def _reader(xsd: str, name: str) -> _Reader | None:
    try:
        return next((_content(each) for each in _parts(parse_xml(xsd), "element") if each.get("name") == name), None)
    except _NoJsonForm:
        return None


def _parts(parent: etree._Element, *tags: str) -> list[etree._Element]:
    return [part for part in parent.iterchildren(*(_XS + tag for tag in tags or "*")) if part.tag != _XS + "annotation"]


def _content(declaration: etree._Element) -> _Reader:
    if (complex_type := declaration.find(_XS + "complexType")) is None:
        convert = _simple(declaration)
        return lambda node: convert(str(node.xpath("string()")))
    fields = [field for part in _parts(complex_type) for field in _fields(part)]
    if complex_type.get("mixed") in ("true", "1") or len({field.name for field in fields}) < len(fields):
        raise _NoJsonForm

    def read(node: etree._Element) -> dict[str, Any]:
        blob = {"sha256": sha256} if (sha256 := node.get(M + "blob")) else {}
        return blob | {field.name: field.read(node) for field in fields}

    return read


def _fields(part: etree._Element) -> list[_Field]:
    tag, name = etree.QName(part).localname, part.get("name")
    if tag in ("sequence", "all") and part.get("maxOccurs", "1") == "1":
        return [field for each in _parts(part) for field in _fields(each)]
    if tag == "anyAttribute" and part.get("namespace") == NAMESPACE:
        return []
    if tag == "attribute" and name:
        convert, usual = _simple(part), part.get("default", part.get("fixed"))
        return [_field(name, lambda node: None if (text := node.get(name, usual)) is None else convert(text))]
    if tag == "element" and name:
        read, repeated = _content(part), part.get("maxOccurs", "1") != "1"

        def children(node: etree._Element) -> Any:
            values = [read(child) for child in node.iterchildren("{*}" + name)]
            return values if repeated else next(iter(values), None)

        return [_field(name, children)]
    raise _NoJsonForm


def _field(name: str, read: _Reader) -> _Field:
    return _Field(name.replace("-", "_"), read)


def _simple(node: etree._Element) -> Callable[[str], Any]:
    """Of a declaration, or of any step of its simple type."""
    if named := node.get("type") or node.get("base") or node.get("itemType"):
        convert = _named(node, named)
    elif inner := _parts(node, "simpleType", "restriction", "list"):
        convert = _simple(inner[0])
    elif node.tag == _XS + "attribute":
        convert = str
    else:
        raise _NoJsonForm
    return (lambda text: [convert(item) for item in text.split()]) if node.tag == _XS + "list" else convert


def _named(node: etree._Element, qualified: str) -> Callable[[str], Any]:
    prefix, _, name = qualified.rpartition(":")
    if node.nsmap.get(prefix or None) != _XS_NAMESPACE or name == "anyType":
        raise _NoJsonForm
    if name == "boolean":
        return lambda text: text.strip() in ("true", "1")
    return _integer if name in _INTEGERS else _finite if name in ("double", "float", "decimal") else str


def _integer(text: str) -> int:
    if abs(number := int(text)) >= 2**63:
        raise _NoJsonForm
    return number


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise _NoJsonForm
    return number
