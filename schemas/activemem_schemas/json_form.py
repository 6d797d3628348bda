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
_XSI_TYPE = f"{{{_XS_NAMESPACE}-instance}}type"
_GROUPS = ("complexType", "complexContent", "simpleContent", "sequence", "all", "choice")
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
        read = _reader(xsd, etree.QName(root).localname)
        metadata, fields = Document.model_validate(element.read(Document, root)).model_dump(mode="json"), read(root)
        return metadata | (fields if isinstance(fields, dict) else {"value": fields})
    except (InputError, ValueError, RecursionError):
        return None


@lru_cache(64)
def _reader(xsd: str, name: str) -> _Reader:
    return _content(_declared(parse_xml(xsd), name, "element"))


def _declared(node: etree._Element, qualified: str, *tags: str) -> etree._Element:
    """At the top of the schema that holds `node`, which is one file."""
    for each in _parts(node.getroottree().getroot(), *tags):
        if each.get("name") == qualified.rpartition(":")[2]:
            return each
    raise _NoJsonForm


def _is_built_in(node: etree._Element, qualified: str) -> bool:
    return node.nsmap.get(qualified.rpartition(":")[0] or None) == _XS_NAMESPACE


def _complex_type(node: etree._Element) -> etree._Element | None:
    """Of an element, or of the base of an extension."""
    if not (named := node.get("type") or node.get("base")):
        return node.find(_XS + "complexType")
    found = None if _is_built_in(node, named) else _declared(node, named, "complexType", "simpleType")
    return found if found is not None and found.tag == _XS + "complexType" else None


def _parts(parent: etree._Element, *tags: str) -> list[etree._Element]:
    return [part for part in parent.iterchildren(*(_XS + tag for tag in tags or "*")) if part.tag != _XS + "annotation"]


def _text(declaration: etree._Element) -> _Reader:
    convert = _simple(declaration)
    return lambda node: convert(str(node.xpath("string()")))


@lru_cache(4096)
def _content(declaration: etree._Element) -> _Reader:
    """It is made when it is first needed, as a type may contain itself."""
    if (complex_type := _complex_type(declaration)) is None:
        return _text(declaration)
    fields = _fields(complex_type)
    if len({field.name for field in fields}) < len(fields):
        raise _NoJsonForm

    def read(node: etree._Element) -> dict[str, Any]:
        if node.get(_XSI_TYPE):
            raise _NoJsonForm
        blob = {"sha256": sha256} if (sha256 := node.get(M + "blob")) else {}
        return blob | {field.name: field.read(node) for field in fields}

    return read


def _fields(part: etree._Element) -> list[_Field]:
    tag, repeated = etree.QName(part).localname, part.get("maxOccurs", "1") != "1"
    if tag in _GROUPS and not repeated and part.get("mixed") not in ("true", "1"):
        return [field for each in _parts(part) for field in _fields(each)]
    if tag == "extension":
        inherited = [_field("value", _text(part))] if (base := _complex_type(part)) is None else _fields(base)
        return [*inherited, *(field for each in _parts(part) for field in _fields(each))]
    if tag == "element" and (reference := part.get("ref")):
        if part.xpath("boolean(/*/*[@substitutionGroup])"):  # an element of another name could stand in its place
            raise _NoJsonForm
        part = _declared(part, reference, "element")
    name = part.get("name")
    if tag == "anyAttribute" and part.get("namespace") == NAMESPACE:
        return []
    if tag == "attribute" and name:
        convert, usual = _simple(part), part.get("default", part.get("fixed"))
        return [_field(name, lambda node: None if (text := node.get(name, usual)) is None else convert(text))]
    if tag == "element" and name:

        def children(node: etree._Element) -> Any:
            values = [_content(part)(child) for child in node.iterchildren("{*}" + name)]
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
    if not _is_built_in(node, qualified):
        return _simple(_declared(node, qualified, "simpleType"))
    if (name := qualified.rpartition(":")[2]) == "anyType":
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
