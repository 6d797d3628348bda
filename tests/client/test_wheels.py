"""The two wheels hold what they should, and the light one works where ROS 2 Humble would put it."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.version import Version

from tests.harness import PATIENCE_S, Server

ROOT = Path(__file__).parents[2]
PYTHON_310 = os.environ.get("ACTIVEMEM_TEST_PYTHON310", "python3.10")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE_S, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(project, folder):
    return next(WheelBuilder(str(project)).build(directory=str(folder), versions=["standard"]))


@pytest.mark.parametrize(
    ("project", "packages"),
    [(".", ["*/activemem", "*/activemem_*"]), ("clients", ["clients/activemem", "schemas/activemem_schemas"])],
)
def test_a_wheel_holds_every_file_of_its_packages_and_no_other(project, packages, tmp_path):
    folders = [folder for pattern in packages for folder in ROOT.glob(pattern) if (folder / "__init__.py").exists()]
    files = {path.relative_to(folder.parent) for folder in folders for path in folder.rglob("*") if path.is_file()}
    with zipfile.ZipFile(build(ROOT / project, tmp_path)) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {file.as_posix() for file in files if "__pycache__" not in file.parts}


def dependencies(project):
    return tomllib.loads((project / "pyproject.toml").read_text())["project"]["dependencies"]


def test_the_whole_product_brings_all_that_the_client_needs():
    def lower_bounds(project):
        needed = (each for each in map(Requirement, dependencies(project)) if not each.marker or each.marker.evaluate())
        return {
            each.name: Version(bound.version) for each in needed for bound in each.specifier if bound.operator == ">="
        }

    whole = lower_bounds(ROOT)
    assert [
        name for name, least in lower_bounds(ROOT / "clients").items() if whole.get(name, Version("0")) < least
    ] == []


def test_a_robot_needs_only_the_light_wheel_on_python_310_with_the_oldest_libraries(tmp_path):
    if not shutil.which(PYTHON_310) or subprocess.run([PYTHON_310, "-V"], capture_output=True).returncode:
        pytest.skip("there is no Python 3.10: put python3.10 on the PATH, or name one in ACTIVEMEM_TEST_PYTHON310")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "ACTIVEMEM"))}
    elsewhere = {"cwd": tmp_path, "env": env | {"ACTIVEMEM_PROFILE": str(tmp_path / "profile.json")}}
    run(PYTHON_310, "-m", "venv", "--without-pip", "venv", **elsewhere)
    python = tmp_path / "venv/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    oldest = [each.replace(">=", "==") for each in dependencies(ROOT / "clients") if not each.startswith("numpy")]
    oldest.append("numpy==1.21.*")  # its first releases are older than Python 3.10
    run(*pip, "install", "--no-compile", "--only-binary=:all:", build(ROOT / "clients", tmp_path), *oldest, **elsewhere)
    shutil.copy(Path(__file__).with_name("light_robot.py"), tmp_path)

    with Server(tmp_path, tls=True) as server:
        invitation = server.cli("invite", "robot", "--manage").stdout
        assert "as robot" in run(python, "-m", "activemem", "join", invitation, **elsewhere)
        found = json.loads(run(python, "light_robot.py", **elsewhere))

    assert found == {
        "python": [3, 10],
        "numpy": ["1", "21"],
        "taught": ["wall", 96, 128, 3],
        "asked": "wall",
        "play": "playing a source needs all of activemem",
        "level": 90,
        "counted": 48 * 64 * 3,
        "depth_m": 1.5,
        "left": True,
    }
