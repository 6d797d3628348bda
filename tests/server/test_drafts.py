"""Stamps are written into a document's text, whatever that looks like."""

import pytest
from lxml import etree

from activemem_schemas.names import M
from activemem_server.write.drafts import Draft, Origin

STORED = "2030-01-31T12:00:00.000000Z"
ORIGIN = Origin('a "<&>\t\n/é', "maker", STORED, 0)
STAMPS = {
    "id": "x",
    "layer": "episodic",
    "stored": STORED,
    "source": ORIGIN.source,
    "creator": "maker",
    "revision": "7",
}


def content(root):
    etree.strip_attributes(root, M + "*")
    return [(node.tag, node.text, node.tail, dict(node.attrib)) for node in root.iter()]


@pytest.mark.parametrize("touched", [False, True])
@pytest.mark.parametrize(
    "xml",
    [
        "<a/>",
        "<!-- <b m:source='no'> --><?pi <c>?><a b='>' c=' :source=\"'>text<d/> m:source=\"</a><!-- end -->",
        "<a xmlns:m='urn:other' m:id='theirs' m:source='theirs'/>",
        "<a xmlns='urn:activemem'><b/></a>",
        "<a xmlns:ours='urn:activemem' ours:id='x' ours:source='forged' ours:revision='1' ours:moved-from='1' z='é'/>",
        "<a xmlns:m='urn:activemem' xmlns:n='urn:activemem' n:layer='episodic' m:creator='forged' n:stored='then'/>",
    ],
)
def test_a_stamped_document_has_the_servers_metadata_and_all_of_its_own(xml, touched):
    draft = Draft(xml, "episodic", {}, 10_000)
    draft.stamp("x", 3, "episodic", ORIGIN)  # as before a rollback
    if touched:
        assert draft.root.get(M + "revision") is None
    root = etree.fromstring(draft.stamp("x", 7, "episodic", ORIGIN).xml)
    assert {name[len(M) :]: text for name, text in root.items() if name.startswith(M)} == STAMPS | {"time": STORED}
    assert content(root) == content(etree.fromstring(xml))


def test_a_time_and_a_truth_value_are_stored_in_one_spelling():
    draft = Draft("<a xmlns:m='urn:activemem' m:time='2030-01-31T13:00:00+01:00' m:fleeting='1'/>", None, {}, 1000)
    root = etree.fromstring(draft.stamp("x", None, "episodic", ORIGIN._replace(stored="later")).xml)
    assert (root.get(M + "time"), root.get(M + "fleeting"), root.get(M + "revision")) == (STORED, "true", None)


def test_a_change_to_the_tree_is_stored_and_is_what_filters_see():
    draft = Draft("<a label='mug'/>", "episodic", {}, 1000)
    draft.root.set("label", "cup")
    assert etree.fromstring(draft.stamp("x", 1, "episodic", ORIGIN).xml).get("label") == "cup"
    assert draft.attributes["label"] == "cup"
