"""Counts names and namespaces: one BaseX database holds at most 32,768 and 256, and is corrupted by more."""

import re

MAX_NAMES, MAX_NAMESPACES = 30_000, 250
_MAX_DOCUMENT_NAMES, _MAX_DOCUMENT_NAMESPACES = 10_000, 200
_SHORTEST_TOO_VARIED = 2000

# These may also match text. That counts too many, which only ends a segment early.
_ELEMENT = re.compile(r"<([^\s<>/!?]+)")
_ATTRIBUTE = re.compile(r"""\s([^\s<>="']++)=["']""")
_NAMESPACE = re.compile(r"""xmlns(?::[^\s=<]{1,1000}+)?=("[^"<]*+"|'[^'<]*+')""")


def names_in(xml: str) -> set[str]:
    return {*_ELEMENT.findall(xml), *_ATTRIBUTE.findall(xml)}


def namespaces_in(xml: str) -> set[str]:
    return set(_NAMESPACE.findall(xml))


def too_varied(xml: str) -> bool:
    """Whether one document has more names or namespaces than the index takes."""
    return len(xml) > _SHORTEST_TOO_VARIED and (
        len(namespaces_in(xml)) > _MAX_DOCUMENT_NAMESPACES or len(names_in(xml)) > _MAX_DOCUMENT_NAMES
    )
