from datetime import UTC, datetime
from typing import Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from pydantic import ValidationError

from activemem import Blob, Document, DocumentError, Element, Frame, Hypothesis, InputError, Placement, literal
from activemem_schemas.document import built_in_kinds, parse
from activemem_schemas.fields import Text
from activemem_schemas.names import format_time, normal_label
from activemem_schemas.xsd_writer import FOLDER, schema_of

texts = st.text(st.characters(exclude_categories=("Cs", "Cc", "Cn")) | st.sampled_from("\n\r\t '\"<&"))
numbers = st.floats(allow_nan=False, allow_infinity=False)
times = st.datetimes(timezones=st.just(UTC))


class Step(Element):
    action: Literal["grasp", "release"]
    force_n: float | None = None


class LabPlan(Document, layer="episodic", xmlns="urn:test"):
    title: str
    urgent: bool = False
    due: datetime | None = None
    target: tuple[float, ...] = ()
    remark: Text | None = None
    step: list[Step] = []
    tag: list[str] = []


@given(
    st.builds(
        LabPlan,
        title=texts,
        urgent=st.booleans(),
        due=st.none() | times,
        target=st.lists(numbers).map(tuple),
        remark=st.none() | texts,
        step=st.lists(st.builds(Step, action=st.sampled_from(["grasp", "release"]), force_n=st.none() | numbers)),
        tag=st.lists(texts),
        time=st.none() | times,
    )
)
def test_a_document_survives_xml_and_fits_its_own_schema(plan):
    root = etree.fromstring(plan.to_xml())
    etree.XMLSchema(etree.fromstring(schema_of(LabPlan))).assertValid(root)
    assert root.getroottree().xpath(LabPlan.xpath())
    assert parse(plan.to_xml()) == plan


def test_the_stored_schemas_are_those_of_the_classes():
    stored = {path.stem: path.read_text("utf-8") for path in FOLDER.glob("*.xsd")}
    assert stored == {name: schema_of(kind) for name, kind in built_in_kinds().items()}


def test_an_array_stands_for_its_numbers_row_by_row():
    assert Placement(world="lab", world_from_camera=np.arange(16).reshape(4, 4)).world_from_camera == tuple(range(16))


def test_a_changed_copy_is_validated_and_keeps_its_blobs_bytes():
    frame = Frame(camera="head", width=4, height=3, image=Blob.of(b"pixels"))
    assert [blob.data for blob in frame.changed(camera="hand").blobs()] == [b"pixels"]
    with pytest.raises(ValidationError, match="width"):
        frame.changed(width=0)


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ("<hypothesis", "not well-formed"),
        ("<frame/>", "this one is a frame"),
        ("<hypothesis label='cup' camera='c' frame='f' box='1 2 0 4' score='1'/>", "box"),
        ("<hypothesis label='cup' camera='c' frame='f' box='1 2 3 4' score='NaN'/>", "score"),
    ],
)
def test_bad_xml_is_refused_with_its_cause(xml, cause):
    with pytest.raises(DocumentError, match=cause):
        Hypothesis.from_xml(xml)


@given(texts, texts)
def test_an_xpath_literal_matches_its_text_and_no_other(text, other):
    assert etree.Element("a", label=other).xpath(f"@label={literal(text)}") == (text == other)
    assert etree.Element("a", label=text).xpath(f"@label={literal(text)}")


@given(times, times)
def test_times_sort_as_their_text_does(first, second):
    assert (first < second) == (format_time(first) < format_time(second))


def test_labels_ignore_case_spaces_and_how_accents_were_typed():
    assert normal_label("  Zoe\u0308's\u00a0 CUP\n") == "zo\u00eb's cup"


@pytest.mark.parametrize(("text", "cause"), [(" ", "empty"), ("x" * 201, "at most 200"), ("a\x00b", "control")])
def test_what_cannot_be_a_label_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        normal_label(text)


class Reading(Document, layer="episodic", xmlns="urn:test"):
    value: float | None
    unit: str | None = "m"
    names: tuple[str, ...] = ()


def test_a_value_that_may_be_none_needs_no_default():
    xml = Reading(value=None).to_xml()
    etree.XMLSchema(etree.fromstring(schema_of(Reading))).assertValid(etree.fromstring(xml))
    assert parse(xml).value is None


@pytest.mark.parametrize(("values", "cause"), [({"unit": None}, "default"), ({"names": ("red cup",)}, "needs a list")])
def test_what_would_be_read_back_as_something_else_is_not_written(values, cause):
    with pytest.raises(DocumentError, match=cause):
        Reading(value=1, **values).to_xml()


@pytest.mark.parametrize(("kind", "value"), [(bytes, b"a"), (dict[str, int], {}), (list[list[int]], [[1]])])
def test_a_field_that_xml_cannot_hold_is_named(kind, value):
    class Odd(Document, layer="episodic", xmlns="urn:test"):
        content: kind

    with pytest.raises(TypeError, match="Odd.content cannot be stored"):
        Odd(content=value).to_xml()
