"""The forwarding agent, against a real Mosquitto and a real HTTP server on loopback."""

import asyncio
import getpass
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from paho.mqtt import client as mqtt

from activemem import DeadLetter, Episode, InputError
from activemem_agents.forwarding.agent import Forwarding
from activemem_agents.forwarding.settings import PASSWORD, TOKEN, URL, Destination, ForwardingSettings
from activemem_cli.system import free_port
from activemem_server.auth.certificate import own_certificate
from tests.harness import COMMAND, Server, run, until

SECRET = "s3cret/word"
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


def episode(id, label="cup", type="appeared"):
    return Episode(id=id, label=label, type=type, anchor="anchor")


def brief(messages):
    """Without the repeats, as a receiver would drop them."""
    return [(each["action"], each.get("id")) for each in {each["event"]: each for each in messages}.values()]


async def blocked(memory, words):
    async def found():
        return next((a for a in (await memory.status()).agents if a.state == "blocked" and words in a.last_error), None)

    return await until(found)


class Mosquitto:
    """It takes only TLS and a password, and keeps its listener's session across a restart."""

    def __init__(self, folder):
        self.folder, self.port, self.heard, self.process = folder, free_port(), [], None
        self.certificate, key = own_certificate(folder, "127.0.0.1")
        (folder / "passwords").write_text(f"robot:{SECRET}\n")
        subprocess.run(["mosquitto_passwd", "-U", folder / "passwords"], check=True)
        (folder / "conf").write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\ncertfile {self.certificate}\nkeyfile {key}\n"
            f"password_file {folder}/passwords\nacl_file {folder}/acl\n"
            f"persistence true\npersistence_location {folder}/\n"
        )
        self.listener = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "listener", clean_session=False)
        self.listener.username_pw_set("robot", SECRET)
        self.listener.tls_set(self.certificate)
        self.listener.reconnect_delay_set(1, 1)
        self.listener.on_message = lambda _, __, m: self.heard.append(json.loads(m.payload) | {"topic": m.topic})

    async def start(self, rights="readwrite"):
        (self.folder / "acl").write_text(f"user robot\ntopic {rights} lab/#\n")
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.folder / "conf"], stderr=subprocess.DEVNULL)

        def listens():
            assert self.process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        await until(listens)

    def stop(self):
        self.process.terminate()
        self.process.wait()


@pytest.fixture
async def broker(tmp_path):
    if not MOSQUITTO:
        pytest.skip("Mosquitto is not installed")
    broker, subscribed = Mosquitto(tmp_path), threading.Event()
    try:
        await broker.start()
        broker.listener.on_subscribe = lambda *_: subscribed.set()
        broker.listener.connect("127.0.0.1", broker.port)
        broker.listener.subscribe("lab/#", qos=1)
        broker.listener.loop_start()
        await until(subscribed.is_set)
        yield broker
    finally:
        broker.listener.disconnect()
        broker.listener.loop_stop()
        broker.stop()


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        if (status := self.server.answer(body)) == 204:
            self.server.heard.append(body)
        if status:
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with webhook() as hook:
        yield hook


@contextmanager
def webhook(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as hook:
        hook.requests, hook.heard, hook.answer = [], [], lambda _: 204
        hook.url = f"{'https' if tls else 'http'}://127.0.0.1:{hook.server_port}/hook"
        if tls:
            hook.socket = tls.wrap_socket(hook.socket, server_side=True)
        threading.Thread(target=hook.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield hook
        finally:
            hook.shutdown()


@contextmanager
def agent_process(server, log, *flags, **secrets):
    """It ends by being killed."""
    command = [*COMMAND, "agent", "forwarding", *map(str, flags)]
    with log.open("a") as file, subprocess.Popen(command, env=server.env | secrets, stderr=file) as process:
        try:
            yield
        finally:
            process.kill()


async def runs(memory, name):
    return any(each.variant == name and each.caught_up for each in (await memory.status()).agents)


async def test_a_broker_gets_every_change_in_order_through_its_outage_and_a_kill(server, memory, broker, tmp_path):
    url, log, odd = f"mqtts://robot@127.0.0.1:{broker.port}", tmp_path / "log", "a/+ #5%\x85é\ufdd0"
    flags = "--url", url, "--topic", "lab", "--name", "broker", "--ca-file", broker.certificate
    with agent_process(server, log, *flags, **{PASSWORD: SECRET}):
        await until(lambda: runs(memory, "broker"))
        await memory.insert(first := episode("first", odd))
        await until(lambda: broker.heard)
        broker.stop()
        await memory.insert(episode("second"))
        await memory.replace(episode("second", type="moved"))
        await memory.remove("first")
        assert (await blocked(memory, f"127.0.0.1:{broker.port}")).lag == 3
        await memory.settled()
    await memory.insert(episode("third"))
    await broker.start(rights="read")
    with agent_process(server, log, *flags, **{PASSWORD: SECRET}):
        await blocked(memory, "refuses the message: Not authorized")
        shown = server.cli("status").stdout
        broker.stop()
        await broker.start()
        await until(lambda: broker.heard[-1]["id"] == "third")
        await until(lambda: runs(memory, "broker"))
    changes = [("insert", "second"), ("replace", "second"), ("remove", "first"), ("insert", "third")]
    assert brief(broker.heard) == [("insert", "first"), *changes]
    topics = list(dict.fromkeys(each["topic"] for each in broker.heard))
    assert [*map(unquote, topics[0].split("/"))] == ["lab", "episodes", first.label, "appeared"]
    assert topics[1:] == ["lab/episodes/cup/appeared", "lab/episodes/cup/moved", "lab/retractions"]
    assert broker.heard[0]["document"]["label"] == first.label
    assert "blocked" in shown and SECRET not in shown + log.read_text() and "Traceback" not in log.read_text()
    assert await memory.find(DeadLetter) == []


@pytest.mark.parametrize(
    ("password", "trusts", "version", "words"),
    [
        ("wrong", True, "5", "refuses the connection"),
        (SECRET, False, "5", "not trusted"),
        (SECRET, True, "3.1.1", ""),
    ],
)
async def test_a_broker_must_prove_itself_and_accept_the_password(
    memory, run_agent, broker, monkeypatch, password, trusts, version, words
):
    monkeypatch.setenv(PASSWORD, password)
    url, trusted = f"mqtts://robot@127.0.0.1:{broker.port}", str(broker.certificate) * trusts
    await run_agent(Forwarding(ForwardingSettings(url, f"tls-{len(words)}", "lab", version, trusted)))
    await memory.insert(episode("only"))
    await (blocked(memory, words) if words else until(lambda: broker.heard))
    assert brief(broker.heard) == [("insert", "only")] * (not words)


async def test_a_peer_that_does_not_speak_mqtt_is_trouble_and_makes_no_dead_letter(memory, run_agent):
    async def babble(reader, writer):
        await reader.read(1)
        writer.write(b"\x20\x03\x00\x07\x7f")
        writer.close()

    async with await asyncio.start_server(babble, "127.0.0.1", 0) as peer:
        await run_agent(
            Forwarding(ForwardingSettings(f"mqtt://127.0.0.1:{peer.sockets[0].getsockname()[1]}", "babble"))
        )
        await memory.insert(episode("only"))
        assert (await blocked(memory, "cannot send")).lag == 1
    assert await memory.find(DeadLetter) == []


async def test_a_webhook_is_tried_until_it_takes_a_message_or_rejects_it(memory, run_agent, hook, monkeypatch):
    monkeypatch.setenv(URL, f"{hook.url}?key=hidden")
    monkeypatch.setenv(TOKEN, SECRET)
    await run_agent(Forwarding(ForwardingSettings(name="hook")))
    hook.answer = lambda _: 307
    for id in ("first", "odd", "last"):
        await memory.insert(episode(id))
    assert "hidden" not in (await blocked(memory, "redirects are not followed")).last_error
    answers = iter([None, 503])
    hook.answer = lambda body: next(answers, 422 if body["id"] == "odd" else 204)
    await until(lambda: len(hook.heard) == 2)
    assert brief(hook.heard) == [("insert", "first"), ("insert", "last")]
    for path, headers, body in hook.requests:
        assert (path, headers["Authorization"]) == ("/hook?key=hidden", f"Bearer {SECRET}")
        assert headers["Idempotency-Key"] == body["event"]
    [letter] = await memory.find(DeadLetter)
    assert letter.event.id == "odd" and "422" in letter.error
    hook.answer = lambda _: 204
    assert await memory.replay(letter.id) is None and hook.heard[-1]["id"] == "odd"


def client_certificate(folder):
    key, name, pem = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=robot"), Encoding.PEM
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(2000, 1, 1), datetime(2999, 1, 1))
    (folder / "robot.crt").write_bytes(draft.sign(key, SHA256()).public_bytes(pem))
    (folder / "robot.key").write_bytes(key.private_bytes(pem, PrivateFormat.PKCS8, NoEncryption()))
    return str(folder / "robot.crt"), str(folder / "robot.key")


async def test_a_webhook_and_the_agent_prove_themselves_to_each_other(memory, run_agent, tmp_path):
    certificate, key = map(str, own_certificate(tmp_path, "127.0.0.1"))
    own, own_key = client_certificate(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=own)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    with webhook(tls) as hook:
        with pytest.raises(InputError, match="key_file"):
            Destination.of(ForwardingSettings(hook.url, certificate_file=own))
        files = {"certificate_file": own, "key_file": own_key}
        await run_agent(Forwarding(ForwardingSettings(hook.url, "wary", **files)))
        await run_agent(Forwarding(ForwardingSettings(hook.url, "mutual", ca_file=certificate, **files)))
        await memory.insert(episode("only"))
        assert (await blocked(memory, "name its authority's in ca_file")).variant == "wary"
        await memory.settled()
        assert brief(hook.heard) == [("insert", "only")]


async def test_what_is_erased_during_an_outage_is_never_sent(memory, run_agent, hook):
    await run_agent(Forwarding(ForwardingSettings(hook.url, "erasure")))
    hook.answer = lambda _: 503
    for id, label in (("in-hand", "diary"), ("queued", "diary"), ("kept", "cup")):
        await memory.insert(episode(id, label))
    await blocked(memory, "503")
    await memory.request("DELETE", "/v1/objects/diary")
    await until(lambda: hook.requests[-1][2]["id"] == "kept")
    hook.answer = lambda _: 204
    await until(lambda: len(hook.heard) == 3)
    assert set(brief(hook.heard)) == {("insert", "kept"), ("remove", "in-hand"), ("remove", "queued")}
    assert "diary" not in str(hook.heard)


async def test_an_outage_longer_than_the_history_loses_no_episode_that_is_still_there(hook, tmp_path):
    (config := tmp_path / "short.toml").write_text("[server.retention]\nhistory_changes = 1\nsweep_s = 0.1")
    with Server(tmp_path, "--config", config) as server:
        async with server.connect() as memory:
            with agent_process(server, tmp_path / "log", "--url", hook.url):
                await until(lambda: runs(memory, ""))
            for id in "abc":
                await memory.insert(episode(id))

            def is_trimmed():
                with server.http.stream("GET", "/v1/events?after=1") as reply:
                    return reply.status_code == 410

            await until(is_trimmed)
            with agent_process(server, tmp_path / "log", "--url", hook.url):
                await until(lambda: len(hook.heard) >= 4)
    assert brief(hook.heard) == [("gap", None), ("insert", "a"), ("insert", "b"), ("insert", "c")]


@pytest.mark.parametrize(
    ("settings", "secrets", "words"),
    [
        ({}, {}, "name one receiver"),
        ({"url": "mqtt://127.0.0.1"}, {URL: "mqtt://127.0.0.1"}, "name one receiver"),
        ({"url": "mqtt://robot:hidden@127.0.0.1"}, {}, "others could read"),
        ({}, {URL: "ftp://127.0.0.1:21/hidden"}, "must be mqtt://"),
        ({}, {URL: "https://robot:hidden/word@127.0.0.1"}, "must be mqtt://"),
        ({"url": "mqtt://127.0.0.1/lab"}, {}, "set topic"),
        ({"url": "mqtt://127.0.0.1", "topic": "lab/#"}, {}, "wildcards"),
        ({"url": "mqtt://127.0.0.1"}, {PASSWORD: "hidden"}, "needs a user"),
        ({"url": "mqtt://127.0.0.1"}, {TOKEN: "hidden"}, "for a webhook"),
        ({"url": "http://127.0.0.1"}, {TOKEN: "hidden\r\nX: y"}, "one word"),
        ({"url": "http://127.0.0.1", "topic": "lab"}, {}, "for a broker"),
        ({"url": "http://127.0.0.1", "ca_file": "ca.pem"}, {}, "https://"),
        ({"url": "https://127.0.0.1", "ca_file": "absent.pem"}, {}, "absent.pem"),
        ({"url": "https://127.0.0.1", "ca_file": __file__}, {}, "holds no certificate"),
        ({"url": "https://127.0.0.1", "key_file": "robot.key"}, {}, "needs its certificate_file"),
    ],
)
def test_a_setting_that_cannot_be_used_is_refused_without_showing_a_secret(monkeypatch, settings, secrets, words):
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    with pytest.raises((InputError, ValueError), match=words) as refusal:
        Destination.of(ForwardingSettings(**settings))
    assert "hidden" not in str(refusal.value)


def test_up_starts_nothing_if_the_receiver_cannot_be_used(tmp_path):
    (config := tmp_path / "lab.toml").write_text("[agents.forwarding]\nurl = 'mqtt://127.0.0.1/lab'")
    for options, words in (([], "name one receiver"), (["--config", config], "set topic")):
        done = run("up", "--with", "forwarding", "--data", tmp_path / "data", *options, check=False)
        assert done.returncode and words in done.stderr and not (tmp_path / "data").exists()
