"""Bytes to XML trees, with nothing external ever loaded."""

import threading
from typing import Any

from lxml import etree

from activemem_schemas.names import NAMESPACE
from activemem_server.problems import Refusal

etree.register_namespace("m", NAMESPACE)

_MAX_DEPTH = 256  # libxml2's own limit


class _NothingExternal(etree.Resolver):
    def resolve(self, system_url: str, public_id: str, context: Any) -> Any:  # type: ignore[override]
        return self.resolve_string("", context, base_url=None)


def _parser(**options: Any) -> etree.XMLParser:
    parser = etree.XMLParser(resolve_entities="internal", no_network=True, **options)  # type: ignore[arg-type]
    parser.resolvers.add(_NothingExternal())
    return parser


class _Parsers(threading.local):
    def __init__(self) -> None:
        self.declared = _parser()
        self.utf8 = _parser(encoding="utf-8")


_parsers = _Parsers()


def parse_stored(xml: str) -> etree._Element:
    return etree.fromstring(xml.encode(), _parsers.utf8)


def parse(xml: str | bytes, max_bytes: int) -> etree._Element:
    """A client's document. What its DOCTYPE says is written into the tree, which then has no DOCTYPE.

    A string has been decoded already, so the encoding that it declares is ignored.
    """
    data, parser = (xml.encode(), _parsers.utf8) if isinstance(xml, str) else (xml, _parsers.declared)
    _check_size(data, max_bytes)
    try:
        root = etree.fromstring(data, parser)
        if root.getroottree().docinfo.internalDTD is None:
            return root
        with_defaults = _parser(attribute_defaults=True, encoding="utf-8" if isinstance(xml, str) else None)
        root = etree.fromstring(data, with_defaults)
        nodes = [*reversed(list(root.itersiblings(preceding=True))), root, *root.itersiblings()]
        data = b"".join(etree.tostring(node, encoding="utf-8") for node in nodes)
        _check_size(data, max_bytes)
        return etree.fromstring(data, _parsers.utf8)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise Refusal("too-large", f"elements may be nested {_MAX_DEPTH} deep at most") from None
        raise Refusal("malformed", f"not well-formed XML: {error.msg}") from None


def _check_size(data: bytes, max_bytes: int) -> None:
    if len(data) > max_bytes:
        raise Refusal(
            "too-large",
            f"a document has at most {max_bytes:,} bytes, and this one has {len(data):,}; store the bulk as a blob",
        )
