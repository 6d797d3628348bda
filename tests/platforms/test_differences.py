"""What Windows and macOS do otherwise, as far as any system can show it."""

import errno
import fcntl
import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from activemem_cli import supervision
from activemem_server.api.listening import next_connection
from activemem_server.auth.addresses import addresses
from activemem_server.storage import disk
from tests.harness import COMMAND

LAPTOPS = {
    "Windows with WSL and a VPN": [
        ("vEthernet (WSL (Hyper-V firewall))", "172.20.16.1", 20),
        ("Ethernet 2", "10.8.0.6", 24),
        ("Ethernet 3", "192.168.56.1", 24),
        ("VMware Network Adapter VMnet8", "192.168.10.1", 24),
        ("Wi-Fi", "192.168.178.20", 24),
    ],
    "Windows on a cable, through Hyper-V's switch": [
        ("vEthernet (Default Switch)", "172.17.0.1", 20),
        ("Tailscale", "100.101.2.3", 32),
        ("Ethernet 2", "10.0.0.9", 32),
        ("vEthernet (External)", "203.0.113.7", 24),
    ],
    "a Mac": [("utun4", "10.8.0.6", 24), ("bridge100", "192.168.64.1", 24), ("en0", "203.0.113.7", 24)],
    "Linux": [
        ("office", "10.8.0.6", None),
        ("wg0", "10.9.0.2", 24),
        ("docker0", "172.17.0.1", 16),
        ("enp0s1", "169.254.3.3", 16),
        ("enp3s0", "203.0.113.7", 24),
    ],
}
"""The last adapter of each is on the phone's network. One with no prefix is point-to-point."""


@pytest.mark.parametrize("adapters", LAPTOPS.values(), ids=LAPTOPS)
def test_the_first_address_of_an_invitation_is_no_vpn_and_no_virtual_machine(adapters, monkeypatch):
    assigned, states = {}, {}
    for name, address, prefix in adapters:
        netmask = prefix and socket.inet_ntoa((2**32 - 2 ** (32 - prefix)).to_bytes(4))
        assigned[name] = [SimpleNamespace(family=socket.AF_INET, address=address, netmask=netmask)]
        states[name] = SimpleNamespace(isup=True, flags="up" if prefix else "up,pointopoint")
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: assigned)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: states)
    found = addresses("0.0.0.0")
    assert (found[0], len(found)) == (adapters[-1][1], len(adapters))


async def test_a_failed_accept_is_passed_over_until_the_port_is_closed():
    outcomes = [ConnectionResetError(), "a connection", OSError()]

    async def accept(_):
        if isinstance(outcome := outcomes.pop(0), OSError):
            raise outcome
        return outcome

    with socket.socket() as listener:
        assert await next_connection(accept, listener) == "a connection"
    with pytest.raises(OSError):
        await next_connection(accept, listener)


@pytest.mark.parametrize(
    ("refusal", "calls"), [(None, ["full"]), (errno.ENOTSUP, ["full", "plain"]), (errno.EIO, ["full", "raised"])]
)
def test_a_sync_on_a_mac_empties_the_drives_cache_where_it_can(refusal, calls, monkeypatch):
    made = []

    def control(_, command):
        made.append({51: "full"}[command])
        if refusal:
            raise OSError(refusal, "")

    with monkeypatch.context() as mac:
        mac.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
        mac.setattr(disk, "os", SimpleNamespace(fsync=lambda _: made.append("plain")))
        mac.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        mac.setattr(fcntl, "fcntl", control)
        try:
            disk.sync(0)
        except OSError:
            made.append("raised")
    assert made == calls


def test_on_windows_a_file_is_replaced_once_another_program_has_closed_it(monkeypatch):
    refusals = [PermissionError(), PermissionError()]

    def replace(_):
        if refusals:
            raise refusals.pop()

    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    disk.replace(SimpleNamespace(replace=replace), "target")
    assert not refusals


def test_a_child_reads_its_parents_pipe_elsewhere_than_on_stdin():
    script = "from activemem_cli.supervision import *; hold_if_supervised(); print(os.read(0, 1), flush=True)"
    env, pipe = os.environ | {supervision.VARIABLE: "1"}, subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", f"{script}; time.sleep(600)"], env=env, stdin=pipe, stdout=pipe
    ) as child:
        assert child.stdout.readline().strip() == b"b''"
        assert child.poll() is None
    assert child.returncode < 0


def test_redirected_text_is_utf8_whatever_the_code_page(server):
    env = server.env | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    env.pop("PYTHONIOENCODING", None)
    done = subprocess.run([*COMMAND, "query", "codepoints-to-string((1095, 9749))"], env=env, capture_output=True)
    assert done.stdout.decode().strip() == "ч☕", done.stderr
