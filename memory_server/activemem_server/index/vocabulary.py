"""Counts names and namespaces: one BaseX database holds at most 32,768 and 256, and is corrupted by more."""

import re

MAX_NAMES, MAX_NAMESPACES = 30_000, 250
_MAX_DOCUMENT_NAMES, _MAX_DOCUMENT_NAMESPACES = 10_000, 200
_SHORTEST_TOO_VARIED = 2000
_SAMPLE_CHARACTERS = 4096
_MAX_USUAL_NAMES = 40

# These may also match text. That counts too many, which only ends a segment early. Each has a place for the names to
# pass over. Stored XML comes from libxml2, which puts one space before an attribute.
_ELEMENT = r"<(?!/|(?:{})[ />])([^\s<>/!?]+)"
_ATTRIBUTE = r""" (?!(?:{})=)([^\s<>="']++)=["']"""
_NAMESPACE = re.compile(r"""xmlns(?::[^\s=<]{1,1000}+)?=("[^"<]*+"|'[^'<]*+')""")


def names_in(xml: str) -> set[str]:
    """Passing over those that a long text starts with is four times as fast, if the rest is like its start."""
    usual = set[str]()
    if len(xml) > 32 * _SAMPLE_CHARACTERS:
        usual = set(sorted(names_in(xml[:_SAMPLE_CHARACTERS].rpartition("<")[0]))[:_MAX_USUAL_NAMES])
    passed_over = "|".join(map(re.escape, sorted(usual)))
    return usual.union(*(re.findall(pattern.format(passed_over), xml) for pattern in (_ELEMENT, _ATTRIBUTE)))


def namespaces_in(xml: str) -> set[str]:
    return set(_NAMESPACE.findall(xml))


def too_varied(xml: str) -> bool:
    """Whether one document has more names or namespaces than the index takes."""
    return len(xml) > _SHORTEST_TOO_VARIED and (
        len(namespaces_in(xml)) > _MAX_DOCUMENT_NAMESPACES or len(names_in(xml)) > _MAX_DOCUMENT_NAMES
    )
