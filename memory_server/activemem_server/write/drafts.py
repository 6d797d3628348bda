"""A client's document, parsed and checked as far as can be done without the journal."""

import math
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from xml.sax.saxutils import escape

from lxml import etree

from activemem_schemas.document import Document, DocumentError, built_in_kinds
from activemem_schemas.names import ID_PATTERN, LAYERS, MOVED_FROM, Layer, M, format_time
from activemem_schemas.problems import Refusal
from activemem_server.index import too_varied
from activemem_server.storage.parsing import blobs_in, check_size, parse, parse_stored
from activemem_server.storage.records import Version, label_key
from activemem_server.write.catalogue import Schema
from activemem_server.write.pictures import FoundBlobs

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
_SHORT_TAG_CHARACTERS = 1000
"""lxml takes quadratic time to list the attributes of a longer one."""
_NO_BLOBS = frozenset[str]()
_MARK = secrets.token_hex(16)
"""Stands in a draft's text where the stamps will go. It never leaves the process, so no document holds it."""
_MARKED = f':source="{_MARK}"'
_ESCAPES = {'"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}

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

    It waits for its commit as text. A tree is up to forty times as large, and costs three times as much to write and
    to free once it has left the processor's cache.
    """

    found = FoundBlobs()
    """`Lookahead` sets it, if it names blobs."""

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
        root = parse(xml, max_bytes, allowance=_STAMP_BYTES)
        self.kind: str = root.tag
        given = _metadata(root)
        self.schema = schema = catalogue.get(self.kind)
        if schema:
            schema.check(root)
        if not _METADATA.issuperset(given):
            name = next(name for name in given if name not in _METADATA).replace(M, "m:")
            known = ", ".join(sorted(known.replace(M, "m:") for known in _METADATA))
            raise Refusal("invalid", f"there is no metadata attribute {name}; there are {known}")
        get = given.get
        self.id = get(_ID)
        if self.id is not None and not is_id(self.id):
            raise Refusal("invalid", f"m:id={self.id!r}: an id is up to 128 letters, digits and _.- (not first)")
        self.layer = _layer(self.kind, schema, layer, get(_LAYER))
        self.fleeting = _fleeting(get(_FLEETING), schema)
        self.time = _time(get(_TIME))
        self.ttl_s = _ttl(get(_TTL))
        self.sources = _sources(get(_FROM))
        self.label = None if (label := root.get("label")) is None else label_key(label)
        self.camera = root.get("camera")
        self.origin = _origin(given) if imported else None
        self._given = given
        if given:
            self._normalise(root)
        self._keep_as_text(root)
        self.blobs = blobs_in(root) if self.mentions(":blob") else _NO_BLOBS
        for sha256 in self.blobs:
            if not _is_hash(sha256):
                raise Refusal("invalid", f"m:blob={sha256!r} is not a SHA-256 in 64 lower-case hex digits")
        self.document = self._read(root) if schema and schema.built_in and not imported else None

    def _normalise(self, root: etree._Element) -> None:
        for name in self._given.keys() & _SERVERS_OWN:
            del root.attrib[name]
        if self.time != self._given.get(_TIME):
            root.set(_TIME, self.time or "")
        if self.fleeting and self._given.get(_FLEETING, "true") != "true":
            root.set(_FLEETING, "true")

    def _read(self, root: etree._Element) -> Document:
        """An XSD cannot say all that a class demands, and a document that it cannot read would trip every agent."""
        del root.attrib[_SOURCE]
        try:
            return built_in_kinds()[self.kind].from_xml(root)
        except DocumentError as error:
            raise Refusal("invalid", str(error)) from None

    def _keep_as_text(self, root: etree._Element) -> None:
        """Cut after the root's last attribute. The mark shows which prefix lxml has for the metadata."""
        root.set(_SOURCE, _MARK)
        start, _, self._rest = etree.tostring(root.getroottree(), encoding="unicode").partition(_MARKED)
        self._start, _, self._prefix = start.rpartition(" ")
        self._root: etree._Element | None = None
        short = len(start) < _SHORT_TAG_CHARACTERS
        self.attributes: dict[str, str] | None = dict(root.items()) if short else None  # type: ignore[arg-type]
        """The root's, for filters. Those in our namespace are not as they will be stamped."""

    def mentions(self, text: str) -> bool:
        """As it was sent, or as it was last stamped. It can spare a look at `root`."""
        return text in self._start or text in self._rest

    @property
    def root(self) -> etree._Element:
        """Parsed again, with no stamps. Changes to it are stored, except to its camera and to what is stamped."""
        if self._root is None:
            self._root = parse_stored(self._start + self._rest)
        return self._root

    def stamp(self, id: str, revision: int | None, layer: Layer, origin: Origin) -> Version:
        """Adds the server's metadata, and whichever of the id, the layer and the time it was not given."""
        source, creator, stored, stored_s = self.origin or origin
        if self._root is not None:
            self._keep_as_text(self._root)
        m, given, stamps = self._prefix, self._given, ""
        if _ID not in given:
            stamps += f' {m}:id="{id}"'
        if _LAYER not in given:
            stamps += f' {m}:layer="{layer}"'
        if _TIME not in given:
            stamps += f' {m}:time="{stored}"'
        stamps += f' {m}:stored="{stored}" {m}:source="{_escaped(source)}"'
        if creator != source:
            stamps += f' {m}:creator="{_escaped(creator)}"'
        if revision is not None:
            stamps += f' {m}:revision="{revision}"'
        elif _FLEETING not in given:
            stamps += f' {m}:fleeting="true"'
        xml = f"{self._start}{stamps}{self._rest}"
        if 4 * len(xml) > self._max_bytes:  # a character has four bytes at most
            self._check_size(xml)
        if revision is not None and too_varied(xml):
            raise Refusal("too-large", "a document may use 200 namespaces and 10,000 different names at most")
        time, expires = self.time or stored, None if self.ttl_s is None else stored_s + self.ttl_s
        return Version(id, layer, self.kind, self.label, self.camera, time, expires, self.sources, self.blobs, xml)

    def _check_size(self, xml: str) -> None:
        """As it is stored, which escapes and UTF-8 can make larger than it was sent."""
        if (size := len(xml.encode())) > self._max_bytes:
            check_size(size, self._max_bytes, _STAMP_BYTES)
            bare = parse_stored(xml).getroottree()
            for name in _STAMPED:
                bare.getroot().attrib.pop(name, "")
            etree.cleanup_namespaces(bare)
            check_size(len(etree.tostring(bare, encoding="unicode").encode()), self._max_bytes)


def _metadata(root: etree._Element) -> dict[str, str]:
    """The root's attributes in our namespace. Unknown ones get no value, as each look-up goes through them all."""
    found: dict[str, str] = {}
    for name in root.keys():  # noqa: SIM118
        if name == MOVED_FROM:
            del root.attrib[name]
        elif name.startswith(M):  # type: ignore[arg-type]
            found[name] = root.get(name, "") if name in _METADATA else ""  # type: ignore[index]
    return found


@lru_cache(256)
def _escaped(text: str) -> str:
    return escape(text, _ESCAPES)


def _origin(given: Mapping[str, str]) -> Origin | None:
    """None for a file that was never in a memory."""
    source, stored = given.get(_SOURCE), _time(given.get(_STORED), "m:stored")
    if source is None and stored is None and _CREATOR not in given:
        return None
    if source is None or stored is None:
        raise Refusal("invalid", "an imported document has both m:source and m:stored, or neither")
    creator = given.get(_CREATOR, source)
    for name in (source, creator):
        if not _is_source(name):
            raise Refusal("invalid", f"{name!r} cannot be an m:source or m:creator: those are CLIENT or CLIENT/AGENT")
    return Origin(source, creator, stored, datetime.fromisoformat(stored).timestamp())


def _layer(kind: str, schema: Schema | None, asked: Layer | None, written: str | None) -> Layer | None:
    if written is not None and written not in _LAYERS:
        raise Refusal("invalid", f"m:layer={written!r} is not a layer; the layers are {', '.join(LAYERS)}")
    usual = schema.layer if schema else None
    layer = usual or asked or _LAYERS.get(written or "")
    if asked not in (None, layer) or written not in (None, layer):
        named = {f"the schema of {kind}": usual, "m:layer": written, "layer=": asked}
        claims = ", but ".join(f"{who} says {each}" for who, each in named.items() if each)
        raise Refusal("invalid", f"{claims}; a document has one layer, so leave out the wrong one")
    return layer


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
