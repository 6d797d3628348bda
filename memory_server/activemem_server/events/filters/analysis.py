"""Reads an XPath 1.0 expression for what it costs, and for what every document that matches it must have.

libxml2 evaluates the expression and has checked its syntax, but cannot be interrupted and shows no syntax tree.
A filter of degree d visits up to n ** d nodes of a document that has n.
"""

import re
from dataclasses import dataclass, field

from activemem_schemas.problems import Refusal

_NAME = r"""[^\s\d.\-'"()\[\]@,/|+=!<>*$:][^\s'"()\[\]@,/|+=!<>*$:]*"""
_TOKEN = re.compile(
    rf"""'[^']*'|"[^"]*"|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|\.\.|//|::|!=|<=|>=|{_NAME}(?::(?:{_NAME}|\*))?|\S"""
)
_is_name = re.compile(_NAME).match
_is_constant = re.compile(r"""['"]|\.?\d""").match
_FUNCTIONS = frozenset(
    """last position count local-name namespace-uri name string concat starts-with contains substring-before
    substring-after substring string-length normalize-space translate boolean not true false lang number sum floor
    ceiling round""".split()  # noqa: SIM905
)
_BLIND_TO_TEXT = ("not", "boolean", "count", "name", "local-name")
_READ_THE_CONTEXT = ("string", "string-length", "normalize-space", "number", "lang", "namespace-uri")
_SEARCHES = ("contains", "substring-before", "substring-after", "translate")
_TRANSLATE_PASSES = 20
"""libxml2's `translate` takes about this many times as long for each character as its other functions."""
_NODE_TYPES = ("node", "text", "comment", "processing-instruction")
_PRECEDENCE = (("or",), ("and",), ("=", "!=", "<", "<=", ">", ">="), ("+", "-", "*", "div", "mod"), ("|",))
_MAX_NESTING = 16


@dataclass
class _Value:
    """What is known of a subexpression. `needs` maps `@name`, `name()` and the like to the value that they must
    have if it is true; `kinds` are the root elements for which it can be."""

    degree: int
    many: bool = False
    elements: bool = False
    """Whether it may be nodes other than attributes, whose value is all the text below them."""
    literal: bool = False
    constant: str | None = None
    subject: str | None = None
    needs: dict[str, str] = field(default_factory=dict)
    kinds: frozenset[str] | None = None


@dataclass(frozen=True)
class FilterFacts:
    degree: int = 0
    kinds: frozenset[str] | None = None
    attributes: dict[str, str] = field(default_factory=dict)
    """The values that attributes of the root must have."""
    tokens: int = 0
    reads_text: bool = False
    """Whether it takes the value of elements, so that text is read again for each element around it."""
    pairs_text: bool = False
    """Whether it looks for one of the document's strings in another."""
    sorts_text: bool = False
    """Whether it selects texts or comments, which libxml2 puts in order by walking along their siblings."""
    passes: int = 1
    """How many times longer `concat` and `translate` can make the work on a string."""


def analyse(xpath: str) -> FilterFacts:
    reader = _Reader(xpath)
    value = reader.expression(0)
    reader.expect("")
    attributes = {name[2:]: text for name, text in value.needs.items() if name.startswith("/@")}
    costs = len(_TOKEN.findall(xpath)), reader.reads_text, reader.pairs_text, reader.sorts_text, reader.passes
    return FilterFacts(reader.degree, value.kinds, attributes, *costs)


class _Reader:
    """Recursive descent. `context` is the degree of the number of times that a subexpression is evaluated."""

    def __init__(self, xpath: str) -> None:
        self._tokens = ["", "", *reversed(_TOKEN.findall(xpath))]
        self._nesting = 0
        self._at_attributes = False
        self.degree, self.passes = 0, 1
        self.reads_text = self.pairs_text = self.sorts_text = False

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[-1 - ahead]

    def _take(self) -> str:
        return self._tokens.pop() if self._peek() else ""

    def _accept(self, *tokens: str) -> str | None:
        return self._take() if self._peek() in tokens else None

    def expect(self, token: str) -> None:
        if (found := self._take()) != token:
            raise Refusal("bad-request", f"not XPath 1.0: {found or 'the end'!r} is out of place")

    def _spend(self, degree: int) -> int:
        self.degree = max(self.degree, degree)
        return degree

    def expression(self, context: int) -> _Value:
        self._nesting += 1
        if self._nesting > _MAX_NESTING:
            raise Refusal("limit", f"a filter nests brackets {_MAX_NESTING} deep at most; use XQuery for this")
        value = self._binary(context, 0)
        self._nesting -= 1
        return value

    def _binary(self, context: int, level: int) -> _Value:
        if level == len(_PRECEDENCE):
            return self._operand(context)
        left = self._binary(context, level + 1)
        while operator := self._accept(*_PRECEDENCE[level]):
            left = self._combine(operator, left, self._binary(context, level + 1))
        return left

    def _combine(self, operator: str, left: _Value, right: _Value) -> _Value:
        value = _Value(max(left.degree, right.degree))
        if left.many and right.many and operator in ("|", *_PRECEDENCE[2]):
            self._spend(value.degree + 1)  # each node of one side meets each of the other
        elif operator in _PRECEDENCE[2] and (left.many or right.many) and not (left.literal or right.literal):
            self.pairs_text = True
        if operator not in ("or", "and", "|"):
            self.reads_text |= left.elements or right.elements
        if operator in ("or", "|"):
            value.many = operator == "|" and (left.many or right.many)
            value.elements = operator == "|" and (left.elements or right.elements)
            value.needs = dict(left.needs.items() & right.needs.items())
            if left.kinds is not None and right.kinds is not None:
                value.kinds = left.kinds | right.kinds
        elif operator == "and":
            value.needs, value.kinds = left.needs | right.needs, left.kinds or right.kinds
        elif operator == "=":
            for one, other in ((left, right), (right, left)):
                if one.subject and other.constant is not None:
                    value.needs = {one.subject: other.constant}
        return value

    def _operand(self, context: int) -> _Value:
        if self._peek() == "-":
            while self._accept("-"):
                pass
            negated = self._binary(context, len(_PRECEDENCE) - 1)
            self.reads_text |= negated.elements
            return _Value(negated.degree, literal=negated.literal)
        token = self._peek()
        if token == "$":
            raise Refusal("bad-request", "a filter has no variables: write the value in quotes")
        if _is_constant(token):
            self._take()
            return _Value(context, literal=True, constant=token[1:-1] if token[0] in "'\"" else None)
        if self._accept("("):
            value = self.expression(context)
            self.expect(")")
        elif self._peek(1) == "(" and token not in _NODE_TYPES:
            value = self._call(context)
        else:
            return self._path(context)
        if self._peek() not in ("[", "/", "//"):
            return value
        self._predicates(value.degree)
        return _Value(self._steps(value.degree), many=True, elements=True)

    def _call(self, context: int) -> _Value:
        name = self._take()
        if name not in _FUNCTIONS:
            raise Refusal("bad-request", f"a filter has XPath 1.0's functions, and no {name}(); use XQuery for that")
        self.expect("(")
        if self._accept(")"):
            # The root's namespace is in its start tag; any other element's may be declared far above it.
            self.reads_text |= name in _READ_THE_CONTEXT and (name != "namespace-uri" or context > 0)
            return _Value(context, subject=f"{name}()")
        arguments = [self.expression(context)]
        while self._accept(","):
            arguments.append(self.expression(context))
        self.expect(")")
        self.reads_text |= name == "lang" or (name not in _BLIND_TO_TEXT and any(each.elements for each in arguments))
        self.pairs_text |= name in _SEARCHES and not all(each.literal for each in arguments[1:])
        if name == "concat":
            self.passes += sum(not each.literal for each in arguments)
        elif name == "translate":
            self.passes += _TRANSLATE_PASSES
        return _Value(context, literal=all(each.literal for each in arguments))

    def _nodes(self, degree: int) -> _Value:
        """The rest of a path."""
        degree = self._steps(degree)
        return _Value(degree, many=True, elements=not self._at_attributes)

    def _path(self, context: int) -> _Value:
        if self._peek() == "//":
            return self._nodes(context)
        if not self._accept("/"):
            attribute = self._peek(1) if self._peek() == "@" else None
            degree = self._step(context)
            if attribute not in (None, "*", "m:*") and self._peek() not in ("/", "//"):
                return _Value(degree, subject=f"@{attribute}")
            return self._nodes(degree)
        if context:
            self._spend(context + 1)  # the whole document is within reach again
        root = self._peek()
        if not (root in ("*", "@", ".", "..") or _is_name(root)):
            return _Value(context, elements=True)
        if root in ("@", ".", "..") or self._peek(1) in ("::", "("):
            return self._nodes(self._step(context + 1))
        self._node_test()
        needs = self._predicates(context + 1 if context else 0)
        many = self._peek() in ("/", "//")
        degree = self._steps(context + 1 if context else 0)
        elements = not (many and self._at_attributes)
        of_the_root = {f"/{name}": text for name, text in needs.items()}
        return _Value(degree, many, elements, needs=of_the_root, kinds=_kinds(root, needs))

    def _steps(self, degree: int) -> int:
        while separator := self._accept("/", "//"):
            degree = self._step(degree + (separator == "//"), after_descendants=separator == "//")
        return degree

    def _step(self, degree: int, *, after_descendants: bool = False) -> int:
        axis = {".": "self", "..": "parent", "@": "attribute"}.get(self._peek(), "child")
        if self._accept(".", ".."):
            self.sorts_text |= after_descendants
        else:
            if self._peek(1) == "::":
                axis = self._take()
            self._accept("@", "::")
            self._node_test()
        # Children of different nodes are different nodes; on the other axes, each node can reach all the rest.
        if axis == "child":
            degree = max(degree, 1)
        elif axis not in ("self", "attribute"):
            degree += 1
        self.pairs_text |= axis == "namespace"  # each element gets a copy of every declaration above it
        self._predicates(self._spend(degree))
        self._at_attributes = axis == "attribute"
        return degree

    def _node_test(self) -> None:
        name = self._take()
        prefix, colon, _ = name.partition(":")
        if colon and prefix not in ("m", "xml"):
            raise Refusal(
                "bad-request",
                f"the prefix {prefix} is not bound; write *[local-name()='NAME' and namespace-uri()='URI']",
            )
        if name in _NODE_TYPES and self._accept("("):
            self.sorts_text = True
            if _is_constant(self._peek()):
                self._take()
            self.expect(")")

    def _predicates(self, context: int) -> dict[str, str]:
        needs: dict[str, str] = {}
        while self._accept("["):
            needs |= self.expression(context).needs
            self.expect("]")
        return needs


def _kinds(root: str, needs: dict[str, str]) -> frozenset[str] | None:
    if root != "*":
        return None if ":" in root else frozenset({root})
    name, namespace = needs.get("local-name()"), needs.get("namespace-uri()")
    if name is None or namespace is None:
        return None
    return frozenset({f"{{{namespace}}}{name}" if namespace else name})
