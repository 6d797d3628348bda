"""A document as filters see it."""

import re
from collections.abc import Mapping

from lxml import etree

from activemem_server.storage.parsing import parse_stored

_START_TAG = re.compile(r"""(?><!--.*?-->|<\?.*?\?>|\s)*+(<(?![!?])(?>[^"'>]+|"[^"]*"|'[^']*')*+)>""", re.DOTALL)
_START_TAG_CHARACTERS = 16_384


def start_tag(xml: str) -> str:
    """The root and its attributes as a document of their own, or all of `xml` if they end far into it."""
    found = _START_TAG.match(xml, 0, _START_TAG_CHARACTERS)
    return f"{found[1].removesuffix('/')}/>" if found else xml


class ParsedDocument:
    """What is worked out about it is kept, as many filters may ask. Its tree stays on the event loop's thread."""

    __slots__ = ("_head", "_nodes", "attributes", "kind", "layer", "root", "xml")

    def __init__(self, xml: str, kind: str, layer: str | None = None) -> None:
        self.xml, self.kind, self.layer = xml, kind, layer
        self.root: etree._Element | None = None
        self.attributes: Mapping[str, str] | None = None
        """The root's that have no namespace, if they are known without parsing."""
        self._nodes = 0
        self._head: ParsedDocument | None = None

    @property
    def nodes(self) -> int:
        """About as many as it has elements, texts and attributes."""
        self._nodes = self._nodes or self.xml.count("<") + self.xml.count("=")
        return self._nodes

    @property
    def head(self) -> "ParsedDocument":
        self._head = self._head or ParsedDocument(start_tag(self.xml), self.kind, self.layer)
        return self._head

    def parsed(self) -> etree._Element:
        if self.root is None:
            self.root = parse_stored(self.xml)
        return self.root

    def drop_trees(self) -> None:
        """A tree can be forty times the size of its text."""
        self.root = self._head = self.attributes = None
