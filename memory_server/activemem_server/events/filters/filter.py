"""A compiled filter, and what it may cost on a document."""

import re
from dataclasses import replace

from lxml import etree

from activemem_schemas.names import NAMESPACE
from activemem_schemas.problems import Refusal
from activemem_server.events.filters.analysis import FilterFacts, analyse
from activemem_server.events.filters.candidate import ParsedDocument
from activemem_server.storage.records import Selection

MAX_LENGTH = 2000

LEAST_COST_S = 5e-6
_NODE_S = 50e-9
"""For one token of a filter on one node."""
_TEXT_S = 0.5e-9
"""For one character of a filter on one character of text."""
_PAIR_S = 0.5e-9
_PARSE_S = 20e-9
_MAX_DEPTH = 256
_SMALL_CHARACTERS = 4096

_is_only_a_kind = re.compile(r"/[A-Za-z_][\w.-]*", re.ASCII).fullmatch
_is_only_an_attribute = re.compile(r"""/[A-Za-z_][\w.-]*\[@[A-Za-z_][\w.-]*=('[^']*'|"[^"]*")\]""", re.ASCII).fullmatch


class Filter:
    """A document matches if the XPath is true of it, or selects anything in it. No XPath matches all."""

    def __init__(self, xpath: str | None = None) -> None:
        self._test: etree.XPath | None = None
        self._facts = facts = FilterFacts()
        xpath = (xpath or "").strip()
        # lxml would start a relative path at the root element; XPath starts it at the document.
        self.expression = f"boolean(/self::node()[boolean({xpath})])"
        if xpath:
            facts, test = _compile(xpath, self.expression)
            self._facts, self._test = facts, None if _is_only_a_kind(xpath) else test
        self.kinds = facts.kinds
        self._length = len(xpath)
        self._plain = [(name, value) for name, value in facts.attributes.items() if ":" not in name]
        self._plain_is_all = bool(self._plain and _is_only_an_attribute(xpath))
        self._root_only = facts.degree == 0 and not facts.reads_text

    def narrow(self, selection: Selection) -> Selection:
        """Adds what the journal's indexes can check of this filter."""
        kinds = selection.kinds
        if self.kinds is not None:
            kinds = self.kinds if kinds is None else kinds & self.kinds
        get = self._facts.attributes.get
        return replace(selection, kinds=kinds, id=get("m:id"), label=get("label"), camera=get("camera"))

    def part_of(self, candidate: ParsedDocument) -> ParsedDocument:
        """As much of a document as this filter can look at."""
        at_hand = candidate.root is not None and len(candidate.xml) <= _SMALL_CHARACTERS
        return candidate.head if self._root_only and not at_hand else candidate

    def cost_s(self, candidate: ParsedDocument) -> float:
        """A guess at the worst that `matches` can take. It only decides where and when the filter runs."""
        if self._at_a_glance(candidate) is not None:
            return LEAST_COST_S
        facts, part = self._facts, self.part_of(candidate)
        nodes, size = part.nodes, len(part.xml)
        text = size * facts.passes
        if facts.pairs_text:
            text *= text
        if facts.reads_text and facts.degree:
            text *= min(nodes, _MAX_DEPTH)
        search_s = _NODE_S * facts.tokens * nodes + _TEXT_S * self._length * text
        if facts.degree > 1:
            search_s *= nodes
        elif facts.sorts_text:
            search_s += _PAIR_S * facts.tokens * nodes**2
        return LEAST_COST_S + search_s + (_PARSE_S * size if part.root is None else 0)

    def matches(self, candidate: ParsedDocument) -> bool:
        """This cannot be interrupted: see `cost_s` first, or ask the `Matcher`."""
        if (verdict := self._at_a_glance(candidate)) is not None:
            return verdict
        assert self._test is not None
        try:
            return bool(self._test(self.part_of(candidate).parsed()))
        except etree.XPathEvalError as error:
            raise not_evaluable(candidate, str(error)) from None

    def _at_a_glance(self, candidate: ParsedDocument) -> bool | None:
        if self.kinds is not None and candidate.kind not in self.kinds:
            return False
        if self._test is None:
            return True
        if self._plain and len(candidate.xml) <= _SMALL_CHARACTERS:
            root = candidate.attributes or self.part_of(candidate).parsed()
            for name, value in self._plain:
                if root.get(name) != value:
                    return False
            return self._plain_is_all or None
        return None


def not_evaluable(candidate: ParsedDocument, cause: str) -> Refusal:
    return Refusal("bad-request", f"the XPath cannot be evaluated on a {candidate.kind}: {cause}")


def _compile(xpath: str, expression: str) -> tuple[FilterFacts, etree.XPath]:
    if len(xpath) > MAX_LENGTH:
        raise Refusal("limit", f"a filter has at most {MAX_LENGTH:,} characters; this one has {len(xpath):,}")
    try:
        etree.XPath(xpath)
        facts = analyse(xpath)
        test = etree.XPath(expression, namespaces={"m": NAMESPACE}, regexp=False)
        if facts.degree > 2:
            raise Refusal(
                "limit", "this filter searches the whole document inside a search; simplify it, or use XQuery"
            )
        test(etree.Element("probe"))
    except (etree.XPathError, ValueError) as error:
        raise Refusal("bad-request", f"{xpath!r} is not XPath 1.0: {error}") from None
    return facts, test
