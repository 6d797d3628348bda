"""Typed documents: a class for each kind, and XML in both directions."""

import importlib
import pkgutil
import re
from functools import cache
from typing import Annotated, Any, ClassVar

from lxml import etree
from pydantic import ValidationError
from typing_extensions import Self

from activemem_schemas import element
from activemem_schemas.element import Element, Metadata
from activemem_schemas.errors import InputError
from activemem_schemas.fields import Time
from activemem_schemas.names import NAMESPACE, Layer, M

_BY_TAG: dict[str, type["Document"]] = {}


class DocumentError(InputError):
    """XML that is not a document of the expected kind."""


class Document(Element):
    """Subclass it to make a kind: `class Reminder(Document, layer="episodic", xmlns="urn:my-lab")`.

    The root element is named after the class (`ObjectModel` gives `object-model`) unless `kind=` names it.
    """

    KIND: ClassVar[str]
    LAYER: ClassVar[Layer]
    FLEETING: ClassVar[bool] = False
    NAMESPACE: ClassVar[str | None] = None

    id: Annotated[str, Metadata("id")] = ""
    """Empty until stored. An insert keeps one that is given, and fails if it is taken."""
    revision: Annotated[int | None, Metadata("revision")] = None
    stored: Annotated[Time | None, Metadata("stored")] = None
    source: Annotated[str, Metadata("source")] = ""
    time: Annotated[Time | None, Metadata("time")] = None
    derived_from: Annotated[tuple[str, ...], Metadata("from")] = ()
    ttl_s: Annotated[float | None, Metadata("ttl")] = None

    def __init_subclass__(
        cls,
        *,
        layer: Layer | None = None,
        kind: str | None = None,
        fleeting: bool = False,
        xmlns: str | None = None,
    ) -> None:
        super().__init_subclass__()
        if layer is not None:
            cls.KIND = kind or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()
            cls.LAYER, cls.FLEETING, cls.NAMESPACE = layer, fleeting, xmlns
            _BY_TAG[cls._prefix() + cls.KIND] = cls

    @classmethod
    def _prefix(cls) -> str:
        return f"{{{cls.NAMESPACE}}}" if cls.NAMESPACE else ""

    @classmethod
    def xpath(cls) -> str:
        """The XPath that matches every document of this kind; a predicate may follow it."""
        if cls.NAMESPACE:
            return f"/*[local-name()='{cls.KIND}' and namespace-uri()='{cls.NAMESPACE}']"
        return f"/{cls.KIND}"

    @property
    def time_s(self) -> float:
        """`time` in seconds since 1970. Every document that comes from the memory has one."""
        if self.time is None:
            raise DocumentError(f"this {self.KIND} has no time yet: give it one, or read it back once stored")
        return self.time.timestamp()

    def to_xml(self) -> str:
        if not hasattr(self, "LAYER"):
            name = type(self).__name__
            raise DocumentError(f'{name} names no layer: declare it as `class {name}(Document, layer="episodic")`')
        namespaces: dict[Any, str] = {"m": NAMESPACE} | ({None: self.NAMESPACE} if self.NAMESPACE else {})
        root = etree.Element(self._prefix() + self.KIND, {M + "layer": str(self.LAYER)}, nsmap=namespaces)
        if self.FLEETING:
            root.set(M + "fleeting", "true")
        try:
            element.write(self, root, self._prefix())
        except ValueError as error:
            raise DocumentError(f"this {self.KIND} cannot be written as XML: {error}") from None
        return etree.tostring(root, encoding="unicode")

    @classmethod
    def from_xml(cls, xml: str | bytes | etree._Element) -> Self:
        root = xml if isinstance(xml, etree._Element) else parse_xml(xml)
        if root.tag != cls._prefix() + cls.KIND:
            raise DocumentError(f"expected a document of the kind {cls.KIND}, but this one is a {root.tag}")
        try:
            return cls.model_validate(element.read(cls, root, cls._prefix()))
        except ValidationError as error:
            raise DocumentError(f"not a valid {cls.KIND}: {describe(error)}") from None


def describe(error: ValidationError) -> str:
    """A validation error on one line."""
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:3])


def parse_xml(xml: str | bytes) -> etree._Element:
    """Nothing external is loaded. A string's encoding declaration is ignored, as it is already decoded."""
    parser = etree.XMLParser(encoding="utf-8" if isinstance(xml, str) else None, huge_tree=True, resolve_entities=False)
    try:
        return etree.fromstring(xml.encode() if isinstance(xml, str) else xml, parser)
    except etree.XMLSyntaxError as error:
        raise DocumentError(f"not well-formed XML: {error.msg}") from None


@cache
def built_in_kinds() -> dict[str, type[Document]]:
    from activemem_schemas import kinds

    for module in pkgutil.iter_modules(kinds.__path__):
        importlib.import_module(f"{kinds.__name__}.{module.name}")
    defined = _BY_TAG.copy()  # another thread may be defining one
    return {tag: kind for tag, kind in defined.items() if kind.__module__.startswith(kinds.__name__)}


def parse(xml: str | bytes) -> Document:
    """The typed document for any kind whose class is built in or has been defined in this process."""
    root = parse_xml(xml)
    kind = _BY_TAG.get(root.tag) or built_in_kinds().get(root.tag)
    if kind is None:
        raise DocumentError(f"no class is defined for the kind {root.tag}: subclass Document, or use the XML itself")
    return kind.from_xml(root)
