"""A client's document, parsed and checked as far as can be done without the journal."""

import math
import re
from collections.abc import Mapping
from datetime import datetime

from lxml import etree

from activemem_schemas.names import ID_PATTERN, LAYERS, NAMESPACE, Layer, M, format_time
from activemem_server.catalogue import Schema
from activemem_server.index import too_varied
from activemem_server.journal import Version
from activemem_server.parsing import parse
from activemem_server.problems import Refusal
from activemem_server.records import label_key

_ID, _REVISION, _STORED, _SOURCE = M + "id", M + "revision", M + "stored", M + "source"
_LAYER, _TIME, _FROM, _TTL, _FLEETING = M + "layer", M + "time", M + "from", M + "ttl", M + "fleeting"
_METADATA = {_ID, _REVISION, _STORED, _SOURCE, _LAYER, _TIME, _FROM, _TTL, _FLEETING, M + "blob"}
_LAYERS = {str(layer): layer for layer in LAYERS}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_MAX_SOURCES = 10_000

is_id = re.compile(ID_PATTERN).fullmatch
_is_hash = re.compile("[0-9a-f]{64}").fullmatch
_blob_attributes = etree.XPath("descendant::*/@m:blob | @m:blob", namespaces={"m": NAMESPACE}, smart_strings=False)


def blobs_in(root: etree._Element) -> frozenset[str]:
    return frozenset(_blob_attributes(root))  # type: ignore[arg-type]


class Draft:
    """`layer` is None if nothing names one, which only a replace can make up for."""

    __slots__ = ("blobs", "fleeting", "id", "kind", "label", "layer", "root", "schema", "sources", "time", "ttl_s")

    def __init__(self, xml: str | bytes, layer: Layer | None, catalogue: Mapping[str, Schema], max_bytes: int) -> None:
        self.root = root = parse(xml, max_bytes)
        self.kind: str = root.tag
        self.schema = schema = catalogue.get(self.kind)
        if schema:
            schema.check(root)
        for name in map(str, root.keys()):
            if name.startswith(M) and name not in _METADATA:
                known = ", ".join(sorted(known.replace(M, "m:") for known in _METADATA))
                raise Refusal("invalid", f"there is no metadata attribute {name.replace(M, 'm:')}; there are {known}")
        get = root.get
        self.id = get(_ID)
        if self.id is not None and not is_id(self.id):
            raise Refusal("invalid", f"m:id={self.id!r}: an id is up to 128 letters, digits and _.- (not first)")
        self.layer = schema.layer if schema else layer or _layer(get(_LAYER))
        self.fleeting = _fleeting(get(_FLEETING), schema)
        self.time = _time(get(_TIME))
        self.ttl_s = _ttl(get(_TTL))
        self.sources = _sources(get(_FROM))
        self.label = None if (label := get("label")) is None else label_key(label)
        self.blobs = blobs_in(root)
        for sha256 in self.blobs:
            if not _is_hash(sha256):
                raise Refusal("invalid", f"m:blob={sha256!r} is not a SHA-256 in 64 lower-case hex digits")

    def stamp(self, id: str, revision: int | None, layer: Layer, source: str, now: float, stored: str) -> Version:
        """Writes the server's metadata into the tree. `stored` is `now`, spelled out."""
        root, time = self.root, self.time or stored
        root.set(_ID, id)
        root.set(_LAYER, layer)
        root.set(_TIME, time)
        root.set(_STORED, stored)
        root.set(_SOURCE, source)
        if revision is None:
            root.set(_FLEETING, "true")
            root.attrib.pop(_REVISION, "")
        else:
            root.set(_REVISION, str(revision))
        xml = etree.tostring(root.getroottree(), encoding="unicode")
        if revision is not None and too_varied(xml):
            raise Refusal("too-large", "a document may use 200 namespaces and 10,000 different names at most")
        expires = None if self.ttl_s is None else now + self.ttl_s
        camera = root.get("camera")
        return Version(id, layer, self.kind, self.label, camera, time, expires, self.sources, self.blobs, xml)


def _layer(text: str | None) -> Layer | None:
    if text is not None and text not in _LAYERS:
        raise Refusal("invalid", f"m:layer={text!r} is not a layer; the layers are {', '.join(LAYERS)}")
    return _LAYERS[text] if text else None


def _fleeting(text: str | None, schema: Schema | None) -> bool:
    if text is None:
        return schema is not None and schema.fleeting
    if text not in _BOOLEANS:
        raise Refusal("invalid", f"m:fleeting={text!r} is neither true nor false")
    return _BOOLEANS[text]


def _time(text: str | None) -> str | None:
    if text is None:
        return None
    try:
        time = datetime.fromisoformat(text.strip())
        if time.tzinfo:
            return format_time(time)
    except (ValueError, OverflowError):
        pass
    raise Refusal("invalid", f"m:time={text!r} is not a time with its zone, such as 2030-01-31T12:00:00Z")


def _ttl(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if 0 < (ttl_s := float(text)) < math.inf:
            return ttl_s
    except ValueError:
        pass
    raise Refusal("invalid", f"m:ttl={text!r} is not a number of seconds above 0; leave it out to keep the document")


def _sources(text: str | None) -> tuple[str, ...]:
    if not text:
        return ()
    sources = tuple(dict.fromkeys(text.split()))
    if len(sources) > _MAX_SOURCES:
        raise Refusal("too-large", f"m:from names at most {_MAX_SOURCES:,} documents; this one has {len(sources):,}")
    for source in sources:
        if not is_id(source):
            raise Refusal("invalid", f"m:from holds ids with spaces between them, and {source!r} is not an id")
    return sources
