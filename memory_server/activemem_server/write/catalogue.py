"""The XSD of each kind that has one: built in, or registered by a user."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files

from lxml import etree

from activemem_schemas.names import LAYERS, Layer, M
from activemem_schemas.problems import Refusal
from activemem_server.storage.parsing import parse_stored

_XS = "{http://www.w3.org/2001/XMLSchema}"


@dataclass(frozen=True)
class Schema:
    """An XSD. Its kinds are its global elements, but for those that it only uses inside others."""

    kinds: tuple[str, ...]
    layer: Layer
    fleeting: bool
    built_in: bool
    xsd: str
    _validator: etree.XMLSchema

    @classmethod
    def compile(cls, root: etree._Element, layer: Layer | None = None, *, built_in: bool = False) -> "Schema":
        if root.tag != _XS + "schema":
            raise Refusal("invalid", f"this is not an XSD: its root is {root.tag}, not xs:schema")
        if any(element.get("schemaLocation") is not None for element in root.iter(_XS + "*")):
            raise Refusal("invalid", "the server loads no other files: merge what this XSD includes or imports into it")
        named = layer or root.get(M + "layer")
        layer = next((known for known in LAYERS if known == named), None)
        if layer is None:
            raise Refusal("invalid", f"name the schema's layer ({', '.join(LAYERS)}): m:layer on its root, or ?layer=")
        try:
            validator = etree.XMLSchema(root)
        except etree.XMLSchemaParseError as error:
            raise Refusal("invalid", f"not a valid XSD: {error}") from None
        names = [element.get("name", "") for element in root.iterchildren(_XS + "element")]
        parts = {element.get("ref", "").rpartition(":")[2] for element in root.iter(_XS + "element")}
        if not names:
            raise Refusal("invalid", "this XSD declares no global element, so it describes no kind of document")
        prefix = f"{{{namespace}}}" if (namespace := root.get("targetNamespace")) else ""
        kinds = tuple(prefix + name for name in [name for name in names if name not in parts] or names)
        fleeting = root.get(M + "fleeting") in ("true", "1")
        return cls(kinds, layer, fleeting, built_in, etree.tostring(root, encoding="unicode"), validator)

    def fault_in(self, root: etree._Element) -> str | None:
        if not self.built_in:  # users' schemas need not know about the metadata
            root = copy.deepcopy(root)
            etree.strip_attributes(root, M + "*")
        try:
            self._validator.assertValid(root)
        except (etree.DocumentInvalid, etree.XMLSchemaValidateError) as error:
            return str(error)
        return None

    def check(self, root: etree._Element) -> None:
        if fault := self.fault_in(root):
            raise Refusal("invalid", f"not a valid {root.tag}: {fault}; GET /v1/schemas has its XSD")


def load(registered: Iterable[tuple[str, Layer, str]]) -> dict[str, Schema]:
    """Schemas by kind. A user's schema stays in force if a later version builds in a kind of the same name."""
    catalogue: dict[str, Schema] = {}
    for file in files("activemem_schemas").joinpath("xsd").iterdir():
        if file.name.endswith(".xsd"):
            schema = Schema.compile(etree.fromstring(file.read_bytes()), built_in=True)
            catalogue |= dict.fromkeys(schema.kinds, schema)
    return catalogue | {kind: Schema.compile(parse_stored(xsd), layer) for kind, layer, xsd in registered}
