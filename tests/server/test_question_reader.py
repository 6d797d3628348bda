import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from activemem_schemas.problems import Refusal
from activemem_server.objects.question_reader import read_question
from activemem_server.objects.time_phrases import Clock

LABELS = ["cup", "can", "keys", "tea box", "left shoe", "moving box", "friday mug", "bob's mug"]
PLACES = ["shelf", "my desk", "back table", None]
CLOCK = Clock(datetime(2030, 5, 15, 14, tzinfo=UTC), UTC)
TABLE = [line.split(" | ") for line in Path(__file__).with_name("wordings.txt").read_text("utf-8").splitlines()[1:]]


@pytest.mark.parametrize(("text", "meant"), [row for row in TABLE if row[1][0] != "!"])
def test_a_wording_is_understood(text, meant):
    read = read_question(text, LABELS, PLACES, CLOCK).model_dump(exclude_none=True)
    spelt = {
        name: f"{value:%m-%d %H:%M}" if isinstance(value, datetime) else str(value) for name, value in read.items()
    }
    assert spelt == dict(re.findall(r"(\w+)=(.+?)(?= \w+=|$)", f"intent={meant}"))


@pytest.mark.parametrize(("text", "part"), [(text, meant[2:]) for text, meant in TABLE if meant[0] == "!"])
def test_what_is_not_understood_is_refused_by_name(text, part):
    with pytest.raises(Refusal, match=f"'[^']*{re.escape(part)}[^']*'") as refused:
        read_question(text, LABELS, PLACES, CLOCK)
    assert refused.value.status == 422


@pytest.mark.parametrize(
    "label", ["today", "what", "please", "on the shelf", "not mine", "c++", "9:30", "杯子", "a, b"]
)
def test_any_known_label_can_be_asked_about(label):
    question = read_question(f"Please, where was my {label} an hour ago?", [*LABELS, "c", label], PLACES, CLOCK)
    assert (question.label, question.at.hour) == (label, 13)
