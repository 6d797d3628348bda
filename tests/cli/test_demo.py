import math
import os
import re
import subprocess

import pytest

from activemem_cli.demo import story
from activemem_cli.demo.questions import arguments_of
from tests import harness


def position_after(command, output):
    answer = output.partition(f"$ activemem {command}")[2]
    return [float(each) for each in re.search(r"\((-?[\d.]+), (-?[\d.]+), (-?[\d.]+)\)", answer).groups()]


@pytest.mark.timeout(2400)
def test_the_demo_finds_its_own_poses_and_tells_its_story(tmp_path):
    elsewhere = {"ACTIVEMEM_PROFILE": str(tmp_path / "profile.json"), "ACTIVEMEM_URL": "http://127.0.0.1:1"}
    done = subprocess.run(
        [*harness.COMMAND, "demo", "--keep", tmp_path / "kept"],
        env=os.environ | elsewhere,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=2300,
    )
    assert done.returncode == 0, done.stderr

    episodes = done.stdout.partition("$ activemem episodes")[2]
    happened = set(re.findall(r"(mug|can|tea box|puzzle) +(appeared|moved|removed|returned)", episodes))
    assert happened >= {(label, "appeared") for label in story.TAUGHT}, done.stdout
    assert happened >= {("mug", "moved"), ("can", "removed"), ("can", "returned")}, done.stdout
    before, after = (story.items_at(time_s)[0].centre for time_s in (0, story.DURATION_S))
    assert math.dist(position_after("where mug\n", done.stdout), after) < 0.15
    assert math.dist(position_after("where mug --at", done.stdout), before) < 0.15
    untaught = next(each for each in story.items_at(0) if each.shape == story.UNTAUGHT)
    assert math.dist(position_after(f"search {story.UNTAUGHT}", done.stdout), untaught.centre) < 0.15

    assert {path.name for path in (tmp_path / "kept/desk").iterdir()} == {"color.mp4", "right.mp4", "camera.yaml"}
    assert not (tmp_path / "profile.json").exists()


@pytest.mark.parametrize(
    ("typed", "arguments"),
    [
        ("Where is my tea box?", ["ask", "--", "Where is my tea box?"]),
        ("activemem where mug --at '10m ago'", ["where", "mug", "--at", "10m ago"]),
        ("help", ["--help"]),
        ("  ", []),
    ],
)
def test_the_prompt_takes_commands_and_plain_questions(typed, arguments):
    assert arguments_of(typed) == arguments
