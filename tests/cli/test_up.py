import subprocess
import sys

import psutil

from activemem import Profile
from activemem_cli import builtin_agents
from tests.harness import COMMAND, Server, free_port, run, until


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_up_revives_a_killed_agent_and_nothing_outlives_it_when_it_is_killed_itself(tmp_path):
    others = ",".join(name for name in builtin_agents.names() if name != "anchoring")
    system = Server(tmp_path, "--without", others, verb="up").start()
    try:
        assert "anchoring  running" in system.cli("status", "--wait", 180).stdout
        up = psutil.Process(system.process.pid)
        async with system.connect() as memory:
            (before,) = (await memory.status()).agents
            next(child for child in up.children() if "agent" in child.cmdline()).kill()

            async def revived():
                return any(
                    a.state == "running" and a.instance != before.instance for a in (await memory.status()).agents
                )

            await until(revived)
            assert await memory.query("1") == ["1"]
        family = up.children(recursive=True)
        assert any("java" in process.name() for process in family)
        assert not any(system.token in " ".join(process.cmdline()) for process in family)
    finally:
        system.kill()
    await until(lambda: all(map(is_gone, family)))
    assert system.token not in system.log.read_text()


async def test_commands_find_a_server_through_the_profile_that_it_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTIVEMEM_PROFILE", str(tmp_path / "config" / "profile.json"))
    joined = Profile(url="https://127.0.0.1:9", token="from-an-invitation")
    joined.save()
    with subprocess.Popen([*COMMAND, "serve", "--data", tmp_path / "memory", "--port", str(free_port())]) as server:
        try:
            await until(lambda: Profile.saved() not in (None, joined))
            assert "No agent is running" in run("status", "--wait", 120).stdout
        finally:
            server.terminate()
    assert server.returncode == 0
    (kept,) = (tmp_path / "config").glob("profile-*.json")
    assert Profile.model_validate_json(kept.read_text()) == joined


def test_the_client_and_the_help_load_nothing_heavy():
    script = (
        "import atexit, sys; from activemem_cli.main import main; sys.argv[1:] = ['--help'];"
        "atexit.register(lambda: print({'cv2', 'numba', 'numpy', 'pgmpy', 'onnxruntime'} & set(sys.modules))); main()"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "status" in output
    assert output.splitlines()[-1] == "set()"
