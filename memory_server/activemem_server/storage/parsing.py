"""Bytes to XML trees, with nothing external ever loaded, and the bounds on what is parsed."""

import threading
from typing import Any

from lxml import etree

from activemem_schemas.names import NAMESPACE
from activemem_schemas.problems import Refusal

etree.register_namespace("m", NAMESPACE)

_MAX_DEPTH = 256  # libxml2's own limit
_SMALL_JSON_BYTES = 256 * 1024
_FIELDS_PER_OPERATION = 6
_ENVELOPES = 256
"""JSON objects and arrays around the operations of one message."""

_blob_attributes = etree.XPath("descendant::*/@m:blob | @m:blob", namespaces={"m": NAMESPACE}, smart_strings=False)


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


def blobs_in(root: etree._Element) -> frozenset[str]:
    return frozenset(_blob_attributes(root))  # type: ignore[arg-type]


def parse(xml: str | bytes, max_bytes: int, *, allowance: int = 0) -> etree._Element:
    """A client's document. What its DOCTYPE says is written into the tree, which then has no DOCTYPE.

    A string has been decoded already, so the encoding that it declares is ignored. It may pass `max_bytes` by
    `allowance`, which is for metadata that the caller will not count.
    """
    data, parser = (xml.encode(), _parsers.utf8) if isinstance(xml, str) else (xml, _parsers.declared)
    check_size(len(data), max_bytes, allowance)
    try:
        root = etree.fromstring(data, parser)
        if root.getroottree().docinfo.internalDTD is None:
            return root
        with_defaults = _parser(attribute_defaults=True, encoding="utf-8" if isinstance(xml, str) else None)
        root = etree.fromstring(data, with_defaults)
        nodes = [*reversed(list(root.itersiblings(preceding=True))), root, *root.itersiblings()]
        data = b"".join(etree.tostring(node, encoding="utf-8") for node in nodes)
        check_size(len(data), max_bytes, allowance)
        return etree.fromstring(data, _parsers.utf8)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise Refusal("too-large", f"elements may be nested {_MAX_DEPTH} deep at most") from None
        raise Refusal("malformed", f"not well-formed XML: {error.msg}") from None


def check_size(size: int, max_bytes: int, allowance: int = 0) -> None:
    if size > max_bytes + allowance:
        raise Refusal(
            "too-large",
            f"a document has at most {max_bytes:,} bytes, and this one has {size:,}; store the bulk as a blob",
        )


def check_json_size(message: str | bytes, operations: int) -> None:
    """Refuses more values than the largest transaction has, by counting: parsed, they would take hundreds of MB."""
    if len(message) <= _SMALL_JSON_BYTES:
        return
    data = message.encode() if isinstance(message, str) else message
    if data.startswith(b"<"):  # a document, under the wrong media type
        return
    containers = operations + _ENVELOPES
    fields = _FIELDS_PER_OPERATION * containers
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') <= 4 * fields:
        syntax = b"".join(unescaped.split(b'"')[::2])
        if syntax.count(b"{") + syntax.count(b"[") <= containers and syntax.count(b",") <= fields:
            return
    raise Refusal("too-large", f"a request has at most {operations:,} operations, or as many other items; split it")


def parsed(xml: str | None) -> etree._Element | None:
    """A damaged document must not stop an erasure."""
    try:
        return parse_stored(xml) if xml else None
    except etree.XMLSyntaxError:
        return None
