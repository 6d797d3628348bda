"""Writes a kind's XSD from its class. `python -m activemem_schemas.xsd_writer [KIND...]` renews the built-in ones."""

import inspect
import sys
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from lxml import etree

from activemem_schemas.document import Document, built_in_kinds
from activemem_schemas.element import Element, Slot, slots, unwrap
from activemem_schemas.names import NAMESPACE, M

FOLDER = Path(__file__).parent / "xsd"
_XS = "http://www.w3.org/2001/XMLSchema"
_TYPES = {str: "xs:string", bool: "xs:boolean", int: "xs:long", float: "xs:double", datetime: "xs:dateTime"}
_BOUNDS = {"ge": "minInclusive", "le": "maxInclusive", "gt": "minExclusive", "lt": "maxExclusive"}
_LENGTHS = {"min_length": "minLength", "max_length": "maxLength"}


def schema_of(kind: type[Document]) -> str:
    schema = etree.Element(f"{{{_XS}}}schema", {M + "layer": str(kind.LAYER)}, nsmap={"xs": _XS, "m": NAMESPACE})
    if kind.FLEETING:
        schema.set(M + "fleeting", "true")
    if kind.NAMESPACE:
        schema.set("targetNamespace", kind.NAMESPACE)
        schema.set("elementFormDefault", "qualified")
    root = _add(schema, "element", name=kind.KIND)
    if kind.__doc__:
        _add(_add(root, "annotation"), "documentation").text = " ".join(inspect.cleandoc(kind.__doc__).split())
    _add_complex_type(root, kind)
    return etree.tostring(schema, encoding="unicode", pretty_print=True)


def _add(parent: etree._Element, tag: str, **attributes: str) -> etree._Element:
    return etree.SubElement(parent, f"{{{_XS}}}{tag}", attributes)


def _add_complex_type(parent: etree._Element, model: type[Element]) -> None:
    complex_type = _add(parent, "complexType")
    if children := [slot for slot in slots(model) if slot.is_child]:
        sequence = _add(complex_type, "sequence")
        for slot in children:
            child = _add(sequence, "element", name=slot.name)
            if slot.repeated or not slot.required:
                child.set("minOccurs", "0")
            if slot.repeated:
                child.set("maxOccurs", "unbounded")
            if slot.model:
                _add_complex_type(child, slot.model)
            else:
                _add_simple_type(child, slot)
    for slot in slots(model):
        if not slot.is_child and not slot.name.startswith(M):
            attribute = _add(complex_type, "attribute", name=slot.name)
            if slot.required:
                attribute.set("use", "required")
            _add_simple_type(attribute, slot)
    _add(complex_type, "anyAttribute", namespace=NAMESPACE, processContents="skip")


def _facets(slot: Slot, names: dict[str, str]) -> list[tuple[str, Any]]:
    notes = [inner for note in slot.notes for inner in getattr(note, "metadata", [note])]
    return [(facet, getattr(note, name)) for note in notes for name, facet in names.items() if hasattr(note, name)]


def _add_simple_type(parent: etree._Element, slot: Slot) -> None:
    arguments = get_args(slot.annotation)
    if slot.spaced:
        restriction = _add(_add(parent, "simpleType"), "restriction")
        _add(_add(restriction, "simpleType"), "list", itemType=_TYPES.get(unwrap(arguments[0])[0], "xs:string"))
        facets = _facets(slot, _LENGTHS) if arguments[-1] is ... else [("length", len(arguments))]
    else:
        if get_origin(slot.annotation) is Literal:
            base, facets = "xs:string", [("enumeration", value) for value in arguments]
        else:
            base = "xs:dateTime" if slot.annotation.__name__ == "AwareDatetime" else _TYPES[slot.annotation]
            facets = _facets(slot, _BOUNDS | _LENGTHS)
        if not facets:
            parent.set("type", base)
            return
        restriction = _add(_add(parent, "simpleType"), "restriction", base=base)
    for facet, value in facets:
        _add(restriction, facet, value=str(value))


if __name__ == "__main__":
    for name in sys.argv[1:] or built_in_kinds():
        (FOLDER / f"{name}.xsd").write_text(schema_of(built_in_kinds()[name]), encoding="utf-8")
