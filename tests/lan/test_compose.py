"""There is no Docker engine in the tests: Compose reads the file, and the services' commands run as processes."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from activemem_cli import builtin_agents, supervision
from tests.harness import COMMAND, free_port, run

FILE = Path(__file__).parents[2] / "docker-compose.yml"

pytestmark = pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")


def compose_config(token, **variables):
    command = [
        "docker-compose",
        "--file",
        FILE,
        "--env-file",
        os.devnull,
        "--profile",
        "*",
        "config",
        "--format",
        "json",
    ]
    return subprocess.run(
        command, env=os.environ | {"ACTIVEMEM_TOKEN": token} | variables, capture_output=True, text=True
    )


def test_there_is_no_default_token():
    done = compose_config("")
    assert done.returncode != 0
    assert "ACTIVEMEM_TOKEN" in done.stderr


def test_a_storage_password_gives_both_servers_one_journal_and_the_agents_both_servers():
    services = json.loads(compose_config("token", ACTIVEMEM_STORAGE_PASSWORD="secret").stdout)["services"]
    server, standby, agent = (services[name]["environment"] for name in ("server", "standby", "pose"))
    assert server == standby and server["ACTIVEMEM_JOURNAL"].startswith("postgresql://")
    assert server["PGPASSWORD"] == services["postgresql"]["environment"]["POSTGRES_PASSWORD"] == "secret"
    assert services["seaweedfs"]["environment"].items() <= server.items()
    assert agent["ACTIVEMEM_URL"] == f"https://server:7420,https://standby:{services['standby']['ports'][0]['target']}"
    assert "secret" not in agent.values()


def test_each_agent_is_a_service_that_becomes_healthy_over_tls(tmp_path):
    composed = json.loads(compose_config(secrets.token_hex(16)).stdout)
    services = composed["services"]
    assert services.keys() == {"server", "demo", "standby", "postgresql", "seaweedfs", *builtin_agents.names()}
    running = {name: service for name, service in services.items() if "profiles" not in service}
    assert running.keys() == {"server", *builtin_agents.choose()}
    assert services["server"]["healthcheck"]["test"] == ["CMD", "activemem", "status"]
    for name in builtin_agents.names():
        assert services[name]["command"] == ["agent", name, "--wait"]
        assert services[name]["healthcheck"]["test"] == ["CMD", "activemem", "status", "--agent", name]
    port = free_port()
    (tmp_path / "trust").mkdir()

    def here(text):
        if text == services["pose"]["configs"][0]["target"]:
            return composed["configs"]["settings"]["file"]
        moved = f"{tmp_path}{text}" if text.startswith(("/data", "/trust")) else text
        return moved.replace("server:7420", f"127.0.0.1:{port}")

    def environment(service):
        return os.environ | {name: here(value) for name, value in service["environment"].items()}

    def start(service, *options):
        command = [*COMMAND, *map(here, service["command"]), *options]
        env = environment(service) | {supervision.VARIABLE: "1"}
        return stack.enter_context(subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    with ExitStack() as stack:
        expected = [f"--expect={name}" for name in builtin_agents.choose()]
        assert b"https:" in start(running["server"], "--host=127.0.0.1", f"--port={port}", *expected).stdout.readline()
        assert run(
            *running["pose"]["healthcheck"]["test"][2:], env=environment(running["pose"]), check=False
        ).returncode
        for name in builtin_agents.choose():
            start(running[name])
        run("status", "--wait", 400, env=environment(running["server"]))
        for name in ("server", "pose"):  # the other agents' checks differ only by the name
            run(*running[name]["healthcheck"]["test"][2:], env=environment(running[name]))
