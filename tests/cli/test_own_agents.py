import asyncio
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, PositiveInt
from typer.testing import CliRunner

from activemem import Agent, InputError, Intrinsics, Tuning
from activemem._runner import _first_heartbeat
from activemem.launching import prepare
from activemem_cli import builtin_agents
from activemem_cli.main import app
from tests import harness

FINDER = '''
from activemem import Agent

class Finder(Agent):
    """Looks for one thing."""

    def __init__(self, label: str, times: int = 1):
        self.label, self.times = label, times

    async def start(self):
        await self.memory.insert(f"<found what='{self.label * self.times}'/>", layer="episodic")
'''


@dataclass(frozen=True)
class Zone:
    radius_m: float = 1.0
    """How far it reaches, in 100% of cases."""
    cells: PositiveInt = 4


@dataclass
class Guard(Agent):
    label: str
    camera: str = "door"
    labels: tuple[str, ...] = ()
    mode: Literal["loud", "quiet"] = "loud"
    log_to: Path | None = None
    strict: bool = True
    threshold: Tuning[Annotated[float, Field(le=1)]] = 0.5
    zone: Zone = field(default_factory=lambda: Zone(cells=9))


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "argv", [*sys.argv])

    def write(name, text):
        Path(name).write_text(text)
        return name

    return write


def command(*arguments):
    """What it printed, or its error."""
    done = CliRunner().invoke(app, arguments)
    assert done.exception is None or isinstance(done.exception, InputError | SystemExit), done.exception
    return done.output + str(done.exception or "")


@contextmanager
def running(arguments, env):
    with subprocess.Popen(arguments, env=env) as process:
        try:
            yield
        finally:
            process.terminate()


def test_a_flag_wins_over_the_file_and_the_file_over_the_default(write):
    write("s.toml", "[own_agents.guard]\nlabel = 'cup'\nthreshold = 1\nmode = 'quiet'\nzone.radius_m = 2.5")
    flags = "--config s.toml --label 007 --labels a b --no-strict --log-to out --camera hall"
    launch = prepare(Guard, flags.split())
    assert launch.agent == Guard("007", "hall", ("a", "b"), "quiet", Path("out"), False, 1.0, Zone(2.5, 9))
    assert not launch.cameras


def test_a_pydantic_model_can_hold_the_settings():
    class Options(BaseModel):
        size: int = Field(3, gt=0, description="How large.")

    class Modelled(Agent):
        def __init__(self, options: Options):
            self.options = options

    assert prepare(Modelled, []).agent.options.size == 3
    assert prepare(Modelled, ["--size", "5"]).agent.options.size == 5
    with pytest.raises(InputError, match="--size cannot be '0'"):
        prepare(Modelled, ["--size", "0"])


def test_each_flag_has_its_type_even_beside_one_that_cannot_be_looked_up():
    class Typed(Agent):
        def __init__(self, n: "int", modes: "list[Literal[1, 2]]", weights: dict[str, float], mask: "Mask" = None):  # noqa: F821
            self.given = n, modes, weights

    agent = prepare(Typed, ["--n", "2", "--modes", "2", "1", "--weights", '{"cup": 0.5}']).agent
    assert agent.given == (2, [2, 1], {"cup": 0.5})
    with pytest.raises(InputError, match="no setting --mask"):
        prepare(Typed, ["--mask", "0"])


def test_what_only_python_can_give_is_left_to_its_default_or_asked_for():
    class Locking(Agent):
        def __init__(self, lock: asyncio.Lock | None = None, lens: Intrinsics | None = None):
            pass

    class Needy(Agent):
        def __init__(self, lock: asyncio.Lock):
            pass

    assert prepare(Locking, []).agent is Locking
    with pytest.raises(InputError, match="`lock` of Needy can only be given in Python"):
        prepare(Needy, [])


@pytest.mark.parametrize(
    ("flags", "table", "cause"),
    [
        ("", "", "label has no default: give --label"),
        ("--lable cup", "", "no setting --lable; did you mean --label?"),
        ("--label cup --threshold high", "", "--threshold cannot be 'high'"),
        ("--label cup --zone.radius-m nan", "", "finite"),
        ("", "label = 7", "s.toml: own_agents.guard.label cannot be 7"),
        ("--label cup", "zone.cells = true", "zone.cells cannot be True"),
        ("--label cup", "zone.cells = 0", "greater than 0"),
        ("--label cup", "zone = 3", "guard.zone is a table"),
        ("--label cup", "treshold = 0.1", "guard.treshold; did you mean threshold?"),
        ("--label cup", "label = ", "s.toml is not TOML"),
    ],
)
def test_a_bad_setting_is_refused_by_name(write, flags, table, cause):
    with pytest.raises(InputError) as raised:
        prepare(Guard, ["--config", write("s.toml", f"[own_agents.guard]\n{table}"), *flags.split()])
    assert cause in str(raised.value)


def test_a_tuning_leaves_an_agent_its_variant_and_a_flag_counts_like_an_argument():
    def variant(agent):
        return _first_heartbeat(agent, ()).variant

    tuned = prepare(Guard, ["--label", "cup", "--threshold", "0.9"]).agent
    assert variant(tuned) == variant(Guard("cup")) != variant(Guard("mug"))


@pytest.mark.parametrize(
    ("program", "arguments", "said"),
    [
        (FINDER, "a.py --help", "Default: 1."),
        (FINDER + "Finder.run()", "a.py --help", "Looks for one thing."),
        (FINDER + "Finder('cup').run()", "a.py --check", "finder"),
        (FINDER + "Finder('cup').run()", "a.py --label mug", "the program makes the agent itself"),
        (FINDER + "import sys; Finder(sys.argv[2]).run()", "a.py --thing mug --check", "finder"),
        (FINDER + "Finder('cup').run()  # not from argv", "a.py --label mug", "the program makes the agent itself"),
        (FINDER + "import sys; Finder.run(arguments=sys.argv[2:])", "a.py -v --label mug --check", "finder"),
        (FINDER + "class Better(Finder): pass", "a.py --label cup --check", "better"),
        (FINDER + "class Other(Agent): pass", "a.py", "several agents, Finder, Other: choose one, as in a.py:Finder"),
        (FINDER + "class Other(Agent): pass", "a.py:Other crowd --check", "crowd, other"),
        (FINDER, "a.py:Fnder", "no agent Fnder"),
        (FINDER, "a.py crowd --label cup", "goes with one agent"),
        (
            FINDER + "import activemem, asyncio; asyncio.run(activemem.run_agent(Finder))",
            "a.py",
            "except with `MyAgent.run()`",
        ),
        (
            FINDER + "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass F(Agent): n: int",
            "a.py:F --n 1",
            "frozen",
        ),
        ("from activemem import Agent", "a.py", "a.py has no agent"),
        ("\nimport absent_module", "a.py", "a.py, line 2: ModuleNotFoundError"),
        ("def (", "a.py", "SyntaxError"),
        ("", "b.py", "there is no file b.py"),
    ],
)
def test_a_file_gives_its_agent_or_the_reason_why_not(write, program, arguments, said):
    write("a.py", program)
    assert said in command("agent", *arguments.split())


OPTIONAL = FINDER.replace("label: str", "label: str = 'own'")
PLAIN = "from activemem import Agent\nclass Finder(Agent): label = 'own'\n"


@pytest.mark.parametrize(
    ("program", "line", "label", "warning"),
    [
        (OPTIONAL + "Finder.run()  # not from argv", "--label mug", "mug", ""),
        (OPTIONAL + "Finder.run()", "--label mug --verbose", "own", "there is no setting --verbose"),
        (OPTIONAL + "Finder.run()", "--config mine.yaml", "own", "--config does not name a .toml file"),
        (OPTIONAL + "Finder.run(arguments=['--label=pen'])", "--verbose", "pen", ""),
        (OPTIONAL + "Finder('cup').run()", "--label mug", "cup", "leaves the command line to its program"),
        (PLAIN + "Finder.run()", "--camera 0", "own", "leaves the command line to its program"),
        (PLAIN + "Finder.run()", "", "own", ""),
    ],
)
def test_a_command_line_is_taken_whole_or_left_to_the_program_aloud(monkeypatch, caplog, program, line, label, warning):
    launches = []
    monkeypatch.setattr("activemem.launching.run_launches", launches.extend)
    monkeypatch.setattr(sys, "argv", ["a.py", *line.split()])
    exec(program, {})
    ((agent, cameras, _),) = launches
    assert (agent() if isinstance(agent, type) else agent).label == label and not cameras
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


@pytest.mark.parametrize(
    ("program", "line", "cause"),
    [
        (OPTIONAL, "--lable mug", "did you mean --label"),
        (OPTIONAL, "--times many", "--times cannot be 'many'"),
        (FINDER, "--label mug --verbose", "no setting --verbose"),
    ],
)
def test_a_program_refuses_what_is_plainly_a_wrong_setting(monkeypatch, program, line, cause):
    monkeypatch.setattr(sys, "argv", ["a.py", *line.split()])
    with pytest.raises(SystemExit, match=cause):
        exec(program + "Finder.run()", {})


async def test_a_program_runs_with_its_flags_by_the_command_and_by_python(write, server, memory):
    write("finder.py", FINDER + "Finder.run()")
    write("parsing.py", OPTIONAL + "import argparse; argparse.ArgumentParser().parse_known_args(); Finder.run()")
    write("optional.py", OPTIONAL + "Finder.run()")

    async def are_all_there():
        return len(await memory.query("$memory/found")) == 4

    with (
        running([*harness.COMMAND, "agent", "finder.py", "--label", "cup", "--times", "2"], server.env),
        running([sys.executable, "finder.py", "--label", "mug"], server.env),
        running([sys.executable, "optional.py", "--times", "3"], server.env),
        running([sys.executable, "parsing.py", "--times", "5", "--verbose"], server.env),
    ):
        await harness.until(are_all_there)
    assert sorted(await memory.query("$memory/found/string(@what)")) == ["cupcup", "mug", "own", "ownownown"]


async def test_up_runs_a_users_agent_and_gives_everyone_the_settings(write, tmp_path):
    write("s.toml", "[server.limits]\ndocument_bytes = 2000\n[own_agents.finder]\ntimes = 2")
    others = "--without", ",".join(builtin_agents.names())
    options = (
        "--config",
        "s.toml",
        "--with",
        write("finder.py", FINDER + "Finder.run(); print('done')"),
        "--label",
        "cup",
        *others,
    )
    with harness.Server(tmp_path, *options, verb="up") as system:
        async with system.connect() as memory:
            await memory.settled()
            assert await memory.query("$memory/found/string(@what)") == ["cupcup"]
        refused = await asyncio.to_thread(
            system.http.post, "/v1/documents?layer=feature", content=f"<a>{'x' * 2000}</a>"
        )
        assert refused.status_code == 413


def test_the_printed_defaults_are_valid_settings_and_change_no_agents_variant(write):
    printed = command("config")
    write("all.toml", printed.replace("\n# ", "\n"))
    assert "## Silence after which a standby takes over." in printed
    assert tomllib.loads(Path("all.toml").read_text())["server"]["limits"]["operations"] == 10_000
    assert "is valid" in command("config", "--check", "all.toml")
    for name in builtin_agents.names():
        kind = builtin_agents.load(name)
        agent = prepare(kind, ["--config", "all.toml"], table="agents").agent
        assert agent.settings == kind().settings and not _first_heartbeat(agent, ()).variant


@pytest.mark.parametrize(
    ("verb", "text", "cause"),
    [
        ("serve", "[limits]", "no setting limits; choose from server"),
        ("serve", "[server]\nport = 1", "no setting server.port"),
        ("serve", "[server.limits]\noperations = -1", "server.limits.operations cannot be -1"),
        ("up", "[agents.outside-in]\nnearest_m = 9", "agents.outside-in: nearest_m must be less than farthest_m"),
        ("serve", "[server.retention]\nhistory_s = '7d'", "history_s cannot be '7d'"),
        ("serve", "[agents.traking]", "did you mean tracking"),
        ("up", "[agents.tracking]\nsure_score = 80", "agents.tracking.sure_score cannot be 80"),
        ("up", "[agents.crowd]\nfilters = ['magic']", "agents.crowd.filters"),
    ],
)
def test_nothing_starts_with_a_bad_settings_file(write, verb, text, cause):
    assert cause in command(verb, "--data", "memory", "--config", write("s.toml", text))
    assert not Path("memory").exists()
