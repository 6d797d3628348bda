"""What the product sends: in a network namespace with no way out, and to a stand-in for the model hub."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest
from huggingface_hub import constants
from platformdirs import user_cache_path

from activemem_agents.camera.capture import Capture
from activemem_agents.camera.recorder import Recorder
from activemem_agents.speech.recognizer import Recognizer, SpeechError
from activemem_cli import builtin_agents
from activemem_server.index.jar import find_jar
from activemem_vision import sim
from activemem_vision.features.networks import load_networks
from activemem_vision.features.networks.meanings import load_crop_encoder
from activemem_vision.geometry.calibration import Calibration, Lens
from tests.harness import COMMAND
from tests.lan import hosts

_WATCH = """table inet watch {
    set tried { type ipv4_addr . inet_service; flags dynamic; }
    counter refused { }
    chain leaving {
        type filter hook output priority 0;
        meta l4proto != { tcp, udp } accept
        oifname "lo" th dport != 53 accept
        add @tried { ip daddr . th dport }
        counter name refused reject
    }
}"""
"""Notes and refuses all that is not for this host, and each name look-up, even at a resolver on this host."""


def bare_environment(home):
    """Without the variables that would turn telemetry off for us, which include those that mark a CI machine."""
    kept = {name: value for name, value in os.environ.items() if name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")}
    return kept | {"HOME": str(home)}


@pytest.fixture
def host(tmp_path):
    """A new user's machine, with the downloads cached. Its default route leads to a switch with nothing else on it."""
    if reason := hosts.why_not():
        pytest.skip(reason)
    jar = find_jar()
    load_networks()
    load_crop_encoder()
    with hosts.Network(tmp_path) as network:
        host = network.host("alone")
        host.ip("route add default via 192.0.2.254")
        subprocess.run([*host.prefix, "nft", "-f", "-"], input=_WATCH, text=True, check=True)
        (host.folder / ".cache").mkdir()
        (host.folder / ".cache" / "activemem").symlink_to(user_cache_path("activemem"))
        named = {name: value for name, value in os.environ.items() if name.endswith("_MODEL")}
        places = {"HF_HUB_CACHE": constants.HF_HUB_CACHE, "ACTIVEMEM_BASEX_JAR": str(jar.path)}
        host.env = bare_environment(host.folder) | named | places
        yield host


def attempts(host):
    """The number of packets that tried to leave, and where those of IPv4 were going."""
    listed = json.loads(subprocess.check_output([*host.prefix, "nft", "-j", "list", "ruleset"]))["nftables"]
    found = {kind: value for each in listed for kind, value in each.items()}
    return found["counter"]["packets"], found["set"].get("elem", [])


def python(host, script):
    subprocess.run([*host.prefix, sys.executable, "-c", script], env=host.env, check=True)


def test_a_whole_run_tries_no_connection_and_no_look_up(host):
    speech = ["speech"]
    try:
        Recognizer.load()
    except SpeechError:
        speech = []
    scene, pose = sim.Desk(0), sim.looking_at(0.3, 0.1, distance_m=0.9)
    seen = scene.render([sim.Item("mug", 0.3, 0.1)], pose)
    cv2.imwrite(str(photo := host.folder / "mug.png"), seen.image)
    with Recorder(host.folder / "take", sim.SIZE, 2, Calibration(sim.SIZE, Lens.alone(sim.INTRINSICS))) as recorder:
        for number in range(8):
            recorder.add(Capture(number / 2, seen.image, None, (seen.depth * 1000).astype("uint16"), pose))
    extra = ",".join([name for name in builtin_agents.OPTIONAL if name not in ("forwarding", "speech")] + speech)

    up = host.start("up", "--with", extra, program=["sh", "-c", 'exec "$@" 2>&1', "sh", *COMMAND])
    assert any("Ctrl-C ends it" in line for line in up.stdout)
    host.cli("status", "--wait", 300)
    host.cli("teach", "mug", photo, "--box", ",".join(map(str, seen.boxes["mug"])))
    host.cli("camera", host.folder / "take", "--lockstep")
    assert json.loads(host.cli("where", "mug", "--json"))["anchors"]
    assert json.loads(host.cli("search", "cup", "--json"))["results"]
    host.cli("episodes", "--since", "3 March")
    host.cli("export", "--rerun", host.folder / "scene.rrd")
    up.terminate()
    up.communicate()

    assert attempts(host) == (0, [])
    assert not list(host.folder.rglob("deviceid"))


@pytest.mark.parametrize(
    "attempt", ["socket.create_connection(('192.0.2.200', 443))", "socket.create_connection(('127.0.0.1', 53))"]
)
def test_an_attempt_would_be_noticed(host, attempt):
    python(host, f"import contextlib, socket\nwith contextlib.suppress(OSError): {attempt}")
    assert attempts(host)[0]


def test_a_program_that_imports_onnxruntime_after_ours_keeps_no_device_id(host):
    python(host, "import activemem_vision, onnxruntime")
    assert not list(host.folder.rglob("deviceid"))


def test_a_download_is_anonymous_and_is_made_once(tmp_path):
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append((self.path, self.headers))
            self.send_response(200)
            for name, value in {"X-Repo-Commit": "a" * 40, "ETag": '"b"', "Content-Length": "2"}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            with suppress(OSError):
                self.wfile.write(b"{}")

        def log_message(self, *_):
            pass

    script = (
        "import huggingface_hub.constants; from activemem_vision.features.networks.hub import fetch;"
        "assert (fetch('some/model', ['a.json'], variable='V') / 'a.json').read_text() == '{}'"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.05], daemon=True).start()
        user = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_TOKEN": "hf_private", "AI_AGENT": "editor"}
        counts = []
        for _ in range(2):
            subprocess.run([sys.executable, "-c", script], env=bare_environment(tmp_path) | user, check=True)
            counts.append(len(asked))
        hub.shutdown()
    assert counts[0] == counts[1]
    assert {path for path, _ in asked} == {"/some/model/resolve/main/a.json"}
    assert not any("Authorization" in headers or "agent/" in headers["User-Agent"] for _, headers in asked)
