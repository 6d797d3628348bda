"""A client's document, parsed and checked as far as can be done without the journal."""

import copy
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from lxml import etree

from activemem_schemas.document import Document, DocumentError, built_in_kinds
from activemem_schemas.names import ID_PATTERN, LAYERS, MOVED_FROM, Layer, M, format_time
from activemem_schemas.problems import Refusal
from activemem_server.index import too_varied
from activemem_server.storage.parsing import blobs_in, check_size, parse
from activemem_server.storage.records import Version, label_key
from activemem_server.write.catalogue import Schema

_ID, _REVISION, _STORED, _SOURCE = M + "id", M + "revision", M + "stored", M + "source"
_LAYER, _TIME, _FROM, _TTL, _FLEETING = M + "layer", M + "time", M + "from", M + "ttl", M + "fleeting"
_CREATOR = M + "creator"
_SERVERS_OWN = (_REVISION, _STORED, _SOURCE, _CREATOR)
_STAMPED = (*_SERVERS_OWN, _ID, _LAYER, _TIME, _FLEETING)
_METADATA = {*_STAMPED, _FROM, _TTL, M + "blob"}
_STAMP_BYTES = 4096
"""Room for what is stamped on a document, which does not count toward its size: what `GET` gives can be put back."""
_LAYERS = {str(layer): layer for layer in LAYERS}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_MAX_SOURCES = 10_000

_is_source = re.compile("[^/]{1,64}(/.{1,256})?").fullmatch
is_id = re.compile(ID_PATTERN).fullmatch
_is_hash = re.compile("[0-9a-f]{64}").fullmatch


def typed(stored: etree._Element) -> Document | None:
    """If it is of a built-in kind, and its class can read it."""
    with suppress(KeyError, DocumentError):
        return built_in_kinds()[stored.tag].from_xml(stored)
    return None


class Origin(NamedTuple):
    """Who wrote a version and when, and who created the document."""

    source: str
    creator: str
    stored: str
    stored_s: float


class Draft:
    """`layer` is None if nothing names one, which only a replace can make up for. `document` is for built-in kinds.

    An `imported` one keeps the `origin` that it names, and is spared the checks that it may be older than.
    """

    def __init__(
        self,
        xml: str | bytes,
        layer: Layer | None,
        catalogue: Mapping[str, Schema],
        max_bytes: int,
        *,
        imported: bool = False,
    ) -> None:
        self._max_bytes = max_bytes
        self.root = root = parse(xml, max_bytes, allowance=_STAMP_BYTES)
        self.kind: str = root.tag
        root.attrib.pop(MOVED_FROM, "")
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
        self.layer = _layer(self.kind, schema, layer, get(_LAYER))
        self.fleeting = _fleeting(get(_FLEETING), schema)
        self.time = _time(get(_TIME))
        self.ttl_s = _ttl(get(_TTL))
        self.sources = _sources(get(_FROM))
        self.label = None if (label := get("label")) is None else label_key(label)
        self.blobs = blobs_in(root)
        for sha256 in self.blobs:
            if not _is_hash(sha256):
                raise Refusal("invalid", f"m:blob={sha256!r} is not a SHA-256 in 64 lower-case hex digits")
        self.origin = _origin(root) if imported else None
        self.document = self._read() if schema and schema.built_in and not imported else None

    def _read(self) -> Document:
        """An XSD cannot say all that a class demands, and a document that it cannot read would trip every agent."""
        for name in _SERVERS_OWN:
            self.root.attrib.pop(name, "")
        if self.time:
            self.root.set(_TIME, self.time)
        try:
            return built_in_kinds()[self.kind].from_xml(self.root)
        except DocumentError as error:
            raise Refusal("invalid", str(error)) from None

    def stamp(self, id: str, revision: int | None, layer: Layer, origin: Origin) -> Version:
        """Writes the server's metadata into the tree."""
        source, creator, stored, stored_s = self.origin or origin
        root, time = self.root, self.time or stored
        root.set(_ID, id)
        root.set(_LAYER, layer)
        root.set(_TIME, time)
        root.set(_STORED, stored)
        root.set(_SOURCE, source)
        if creator == source:
            root.attrib.pop(_CREATOR, "")
        else:
            root.set(_CREATOR, creator)
        if revision is None:
            root.set(_FLEETING, "true")
            root.attrib.pop(_REVISION, "")
        else:
            root.set(_REVISION, str(revision))
        xml = etree.tostring(root.getroottree(), encoding="unicode")
        self._check_size(xml)
        if revision is not None and too_varied(xml):
            raise Refusal("too-large", "a document may use 200 namespaces and 10,000 different names at most")
        expires = None if self.ttl_s is None else stored_s + self.ttl_s
        camera = root.get("camera")
        return Version(id, layer, self.kind, self.label, camera, time, expires, self.sources, self.blobs, xml)

    def _check_size(self, xml: str) -> None:
        """As it is stored, which escapes and UTF-8 can make larger than it was sent."""
        if (size := len(xml.encode())) > self._max_bytes:
            check_size(size, self._max_bytes, _STAMP_BYTES)
            bare = copy.deepcopy(self.root.getroottree())
            for name in _STAMPED:
                bare.getroot().attrib.pop(name, "")
            etree.cleanup_namespaces(bare)
            check_size(len(etree.tostring(bare, encoding="unicode").encode()), self._max_bytes)


def _origin(root: etree._Element) -> Origin | None:
    """None for a file that was never in a memory."""
    source, stored = root.get(_SOURCE), _time(root.get(_STORED), "m:stored")
    if source is None and stored is None and root.get(_CREATOR) is None:
        return None
    if source is None or stored is None:
        raise Refusal("invalid", "an imported document has both m:source and m:stored, or neither")
    creator = root.get(_CREATOR, source)
    for name in (source, creator):
        if not _is_source(name):
            raise Refusal("invalid", f"{name!r} cannot be an m:source or m:creator: those are CLIENT or CLIENT/AGENT")
    return Origin(source, creator, stored, datetime.fromisoformat(stored).timestamp())


def _layer(kind: str, schema: Schema | None, asked: Layer | None, written: str | None) -> Layer | None:
    if written is not None and written not in _LAYERS:
        raise Refusal("invalid", f"m:layer={written!r} is not a layer; the layers are {', '.join(LAYERS)}")
    named = {f"the schema of {kind}": schema.layer if schema else None, "m:layer": written, "layer=": asked}
    layers = {_LAYERS[layer] for layer in named.values() if layer}
    if len(layers) > 1:
        claims = ", but ".join(f"{who} says {layer}" for who, layer in named.items() if layer)
        raise Refusal("invalid", f"{claims}; a document has one layer, so leave out the wrong one")
    return layers.pop() if layers else None


def _fleeting(text: str | None, schema: Schema | None) -> bool:
    if text is None:
        return schema is not None and schema.fleeting
    if text not in _BOOLEANS:
        raise Refusal("invalid", f"m:fleeting={text!r} is neither true nor false")
    return _BOOLEANS[text]


def _time(text: str | None, name: str = "m:time") -> str | None:
    if text is None:
        return None
    try:
        time = datetime.fromisoformat(text.strip())
        if time.tzinfo:
            return format_time(time)
    except (ValueError, OverflowError):
        pass
    raise Refusal("invalid", f"{name}={text!r} is not a time with its zone, such as 2030-01-31T12:00:00Z")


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
