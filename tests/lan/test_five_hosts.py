"""A story on five hosts, over TLS and through faults, has the same answers as on one machine."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from activemem_cli import builtin_agents
from tests.harness import Server
from tests.lan import hosts, robot

AGENTS = ["anchoring", "learning", "recognition"]
ROBOT = [sys.executable, robot.__file__]
EXPECT = [f"--expect={name}" for name in AGENTS]


def answers(cli):
    episodes = json.loads(cli("episodes", "--json"))["episodes"]
    story = {
        label: [e["type"] for e in sorted(episodes, key=lambda e: e["time"]) if e["label"] == label]
        for label in ("mug", "puzzle")
    }
    anchors = [anchor for label in story for anchor in json.loads(cli("where", label, "--json"))["anchors"]]
    return story, [anchor["state"] for anchor in anchors], [x for anchor in anchors for x in anchor["position"]]


@contextmanager
def one_machine(folder):
    """Its robot has begun, so BaseX and the embedding are fetched, which the hosts cannot do. It waits for its cue."""
    with Server(folder, "--without", ",".join(set(builtin_agents.names()) - set(AGENTS)), verb="up") as system:
        system.cli("status", "--wait", 300)
        with subprocess.Popen(ROBOT, env=system.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as actor:
            try:
                assert "acting\n" in actor.stdout
                yield system, actor
            finally:
                actor.kill()


@pytest.mark.timeout(800)
def test_five_hosts_answer_as_one_machine_does(tmp_path):
    if reason := hosts.why_not():
        pytest.skip(reason)
    with one_machine(tmp_path) as (alone, lone_actor), hosts.Network(tmp_path) as network:
        centre, *others = map(network.host, ["centre", "camera", "vision", "first", "second"])
        camera, vision, first, second = others
        camera.set_clock_ahead(60)

        def serve():
            return centre.start("serve", "--lan", "--data", centre.folder / "memory", *EXPECT, supervised=False)

        def anchoring_states():
            agents = json.loads(centre.cli("status", "--wait", 300, "--json"))["agents"]
            return sorted(agent["state"] for agent in agents if agent["name"] == "anchoring")

        server = serve()
        while not (centre.folder / "profile.json").exists():
            assert server.poll() is None
            time.sleep(0.1)
        for host in others:
            host.cli("join", centre.cli("invite", host.folder.name))
        vision.start("agent", "learning", "recognition")
        holder = first.start("agent", "anchoring")
        assert anchoring_states() == ["running"]
        second.start("agent", "anchoring")
        while anchoring_states() != ["running", "standby"]:
            time.sleep(1)
        witness = vision.start("watch", "/beat | /episode", "--snapshot", "--json")
        assert json.loads(witness.stdout.readline())["action"] == "synced"
        for host in (centre, *others):
            host.lose(5)

        def partition():
            vision.lose(100)
            lone_actor.stdin.close()  # the one machine uses the idle time
            time.sleep(20)  # the length of the fault, not a wait for a result
            vision.lose(5)

        def restart_elsewhere():
            server.kill()
            server.wait()
            network.readdress(centre, 99)
            serve()

        began = time.time()
        actor = camera.start(program=ROBOT)
        assert began - 20 < float(actor.stdout.readline()) < time.time() + 20
        for fault in (partition, holder.kill, restart_elsewhere, None):
            assert actor.stdout.readline() == "acting\n"
            print(file=actor.stdin, flush=True)
            if fault:
                fault()
        assert (actor.wait(), lone_actor.wait()) == (0, 0)

        story, states, positions = answers(lambda *arguments: alone.cli(*arguments).stdout)
        assert story == {"mug": ["appeared", "moved"], "puzzle": ["appeared", "removed", "returned"]}
        spread_story, spread_states, spread_positions = answers(centre.cli)
        assert (spread_story, spread_states) == (story, states)
        assert spread_positions == pytest.approx(positions, abs=0.03)
        stored = [json.loads(line) for line in centre.cli("find", "/beat | /episode", "--json").splitlines()]
        assert sum(each["kind"] == "beat" for each in stored) == len(robot.ACTS) * robot.FRAMES + 1
        writers = {each["xml"].partition('source="')[2].partition('"')[0] for each in stored}
        assert writers - {"first/anchoring"} == {"camera", "second/anchoring"}
        inserted = []
        while not inserted or 'n="last"' not in inserted[-1]["xml"]:
            if (event := json.loads(witness.stdout.readline()))["action"] == "insert":
                inserted.append(event)
        assert sorted(event["id"] for event in inserted) == sorted(each["id"] for each in stored)
