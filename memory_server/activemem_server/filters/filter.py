"""A compiled filter."""

import re
from dataclasses import replace

from lxml import etree

from activemem_schemas.names import NAMESPACE
from activemem_server.filters.analysis import Facts, analyse
from activemem_server.parsing import parse_stored
from activemem_server.problems import Refusal
from activemem_server.records import Selection

MAX_LENGTH = 2000
MAX_QUADRATIC_NODES = 2000
"""A filter that compares nodes with each other takes tens of milliseconds on a document of this size."""

_is_only_a_kind = re.compile(r"/[A-Za-z_][\w.-]*", re.ASCII).fullmatch


class Filter:
    """A document matches if the XPath is true of it, or selects anything in it. No XPath matches all."""

    def __init__(self, xpath: str | None = None) -> None:
        self._test: etree.XPath | None = None
        facts = Facts(0, None, {})
        if xpath and (xpath := xpath.strip()):
            facts, test = _compile(xpath)
            self._test = None if _is_only_a_kind(xpath) else test
        self.kinds = facts.kinds
        self._attributes = facts.attributes
        self._plain = [(name, value) for name, value in facts.attributes.items() if ":" not in name]
        self._quadratic = facts.degree > 1

    def narrow(self, selection: Selection) -> Selection:
        """Adds what the journal's indexes can check of this filter."""
        kinds = selection.kinds
        if self.kinds is not None:
            kinds = self.kinds if kinds is None else kinds & self.kinds
        get = self._attributes.get
        return replace(selection, kinds=kinds, id=get("m:id"), label=get("label"), camera=get("camera"))

    def matches(self, xml: str, kind: str, root: etree._Element | None = None) -> bool:
        """`root` saves parsing `xml`. Raises a refusal rather than spend long on one document."""
        if self.kinds is not None and kind not in self.kinds:
            return False
        if self._test is None:
            return True
        if root is None:
            root = parse_stored(xml)
        for name, value in self._plain:
            if root.get(name) != value:
                return False
        if self._quadratic and xml.count("<") + xml.count("=") > MAX_QUADRATIC_NODES:
            raise Refusal(
                "limit",
                f"this filter compares a document's nodes with each other, which is allowed up to "
                f"{MAX_QUADRATIC_NODES:,} tags and attributes, and it met a larger {kind}; "
                "start it with the kind that you want, simplify it, or use XQuery",
            )
        try:
            return bool(self._test(root))
        except etree.XPathEvalError as error:
            raise Refusal("bad-request", f"the XPath cannot be evaluated on a {kind}: {error}") from None


def _compile(xpath: str) -> tuple[Facts, etree.XPath]:
    if len(xpath) > MAX_LENGTH:
        raise Refusal("limit", f"a filter has at most {MAX_LENGTH:,} characters; this one has {len(xpath):,}")
    try:
        etree.XPath(xpath)
        facts = analyse(xpath)
        # lxml would start a relative path at the root element; XPath starts it at the document.
        test = etree.XPath(f"boolean(/self::node()[boolean({xpath})])", namespaces={"m": NAMESPACE}, regexp=False)
        if facts.degree > 2:
            raise Refusal(
                "limit", "this filter searches the whole document inside a search; simplify it, or use XQuery"
            )
        test(etree.Element("probe"))
    except (etree.XPathError, ValueError) as error:
        raise Refusal("bad-request", f"{xpath!r} is not XPath 1.0: {error}") from None
    return facts, test
