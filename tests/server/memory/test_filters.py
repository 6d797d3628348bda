import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from activemem_schemas.problems import Refusal
from activemem_server.events.filters import Filter, ParsedDocument
from activemem_server.events.filters.matcher import ON_THE_LOOP_S
from activemem_server.storage.records import Selection

DOCUMENTS = [
    f"<{kind} {attributes}>{child}</{kind}>"
    for kind in "ab"
    for attributes in ("", "label='x'", "label='y' camera='x'")
    for child in ("", "<a label='x'/>", "x")
]


def joined(parts, operators):
    return st.tuples(parts, st.sampled_from(operators), parts).map(" ".join)


tests = st.recursive(
    st.sampled_from(
        [
            "@label='x'",
            "'y'=@label",
            "@label!='x'",
            "@camera='x'",
            "a/@label='x'",
            "a[@label='x']",
            "a",
            "1",
            ".='x'",
            "string()",
            "string-length(.)",
            "-.",
            "text()",
            "contains(/, 'x')",
            "(.)[1]=@label",
            "(@camera|.)='x'",
        ]
    ),
    lambda inner: joined(inner, ["and", "or", "="]) | inner.map("not({})".format) | inner.map("({})".format),
    max_leaves=4,
)
paths = st.builds(
    "{}{}{}".format,
    st.sampled_from(["/a", "/b", "/*", "//a", "/a/a", "/child::b"]),
    st.just("") | tests.map("[{}]".format),
    st.sampled_from(["", "/a", "/@label"]),
)


@settings(max_examples=300)
@given(paths | joined(paths, ["|", "or", "and", "="]) | paths.map("not({})".format))
def test_what_is_inferred_from_a_filter_never_loses_a_match(xpath):
    try:
        matching = Filter(xpath)
    except Refusal as refusal:
        assert refusal.code == "limit"
        return
    wanted = matching.narrow(Selection())
    for xml in DOCUMENTS:
        root = etree.fromstring(xml)
        verdict = matching.matches(ParsedDocument(xml, root.tag))
        (at_hand := ParsedDocument(xml, root.tag)).parsed()
        assert verdict == matching.matches(at_hand) == root.xpath(f"boolean({xpath})")
        if verdict:
            assert wanted.kinds is None or root.tag in wanted.kinds
            assert wanted.label in (None, root.get("label")) and wanted.camera in (None, root.get("camera"))


@given(st.lists(st.sampled_from([*"/*[]()@.,|='$-1a ", "//", "::", "or", "text", "count", "m:", "\0"]), max_size=12))
def test_any_text_is_a_filter_or_is_refused(pieces):
    try:
        assert Filter("".join(pieces)).matches(ParsedDocument("<a>1</a>", "a")) in (True, False)
    except Refusal as refusal:
        assert refusal.code in ("bad-request", "limit")


@pytest.mark.parametrize(
    "xml",
    [
        "<a n='>'><b/></a>",
        "<!-- <b> --><?pi <c>?>\n<a n='>'/>",
        f"<a long='{'x' * 20_000}' n='>'><b/></a>",
        f"<!-- {'<b/>' * 5000} --><a n='>'/>",
        f"<?pi {'<b/>' * 5000}?><a n='>'/>",
    ],
    ids=["plain", "prolog", "long attribute", "long comment", "long instruction"],
)
def test_the_start_tag_is_found_whatever_comes_before_it_or_is_in_it(xml):
    assert Filter("/a[@n='>']").matches(ParsedDocument(xml, "a"))


@pytest.mark.parametrize(
    ("xpath", "xml"),
    [
        ("//a[contains(., 'q')]", "<a>" * 250 + "x" * 20_000 + "</a>" * 250),
        ("/a[contains(@x, @y)]", f"<a x='{'x' * 6000}' y='{'x' * 3000}y'/>"),
        ("/a[b/@x > string(@y)]", f"<a y='{'1' * 9000}'>" + "<b x='1'/>" * 300 + "</a>"),
        (f"/a[translate(concat({'.,' * 200}.), '{'q' * 500}', '')]", f"<a>{'x' * 1000}</a>"),
        ("//b[../c]", f"<a>{'<b/>' * 1000}</a>"),
        ("name(//text()) = 'z'", f"<a>{'x<!---->' * 2000}</a>"),
        ("//.", f"<a>{'<!---->' * 4000}</a>"),
    ],
    ids=["nested text", "two strings", "a number for each node", "copies", "pairs", "sorting texts", "sorting all"],
)
def test_a_small_document_can_be_too_costly_for_the_event_loop(xpath, xml):
    assert Filter(xpath).cost_s(ParsedDocument(xml, "a")) > ON_THE_LOOP_S


def test_usual_filters_run_on_the_event_loop_and_those_on_the_root_whatever_the_size():
    small, large = (ParsedDocument("<a n='1'>" + "<p x='1'/>" * count + "</a>", "a") for count in (50, 300_000))
    assert Filter("/a[not(@track)][not(@state) or @state='visible']/p[@x > 0]").cost_s(small) < ON_THE_LOOP_S
    assert Filter("/*[local-name()='a' and namespace-uri()=''][@n >= 0.5]").cost_s(large) < ON_THE_LOOP_S


def test_usual_filters_tell_the_indexes_what_to_fetch():
    narrowed = Filter("/view[@label='cup' and @camera = \"left\"][image] | /anchor[@label='cup']").narrow(Selection())
    assert narrowed == Selection(frozenset({"view", "anchor"}), label="cup")


def test_a_relative_path_starts_at_the_document():
    assert Filter("a[@n=1]").matches(ParsedDocument("<a n='1'/>", "a"))


@pytest.mark.parametrize(
    ("xpath", "cause"),
    [
        ("//*[count(//*[count(//*) > 1]) > 1]", "inside a search"),
        ("/a" + "[b" * 20 + "]" * 20, "nests"),
        ("/a[" + " or ".join(["@b=1"] * 500) + "]", "characters"),
        ("/a[matches(., 'x')]", "no matches"),
        ("/a[@b=$value]", "no variables"),
        ("/a/lab:b", "prefix lab"),
        ("1)] | /self::node()[(1", "not XPath"),
    ],
)
def test_filters_that_cannot_be_run_are_refused_at_once(xpath, cause):
    with pytest.raises(Refusal, match=cause):
        Filter(xpath)


@pytest.mark.parametrize(
    "xpath", ["/a[@n='1']", '/a[@n="1"]', "/a[@n='']", "/a[@k='']", "/a[@n='1'][@n='2']", "/a[@n='1']/b", "/a[@n=1]"]
)
def test_a_filter_on_one_attribute_agrees_with_xpath(xpath):
    for xml in ("<a n='1'/>", "<a n='2'/>", "<a n=''/>", "<a n='1.0'/>", "<a xmlns:o='urn:o' o:n='1'/>", "<b n='1'/>"):
        root = etree.fromstring(xml)
        assert Filter(xpath).matches(ParsedDocument(xml, root.tag)) == root.xpath(f"boolean({xpath})"), xml
