"""Hosts on a network of their own, made of network namespaces. Nothing on it can reach this machine's network."""

import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack

from activemem_cli import supervision
from tests.harness import COMMAND


def why_not():
    """The reason that there can be no hosts here, if there is one."""
    if missing := [tool for tool in ("ip", "nft", "faketime") if not shutil.which(tool)]:
        return f"{' and '.join(missing)} not installed"
    probe = f"activemem-{secrets.token_hex(4)}"
    if subprocess.run(["ip", "netns", "add", probe], capture_output=True).returncode:
        return "no right to make network namespaces: run as root"
    subprocess.run(["ip", "netns", "delete", probe], check=True)
    return None


class Host:
    """A namespace with a profile of its own. Its processes end with `stack`."""

    def __init__(self, stack, folder, name):
        self._stack = stack
        self.namespace = f"activemem-{secrets.token_hex(4)}"
        self.folder = folder / name
        self.folder.mkdir(parents=True)
        self.env = os.environ | {"ACTIVEMEM_PROFILE": str(self.folder / "profile.json")}
        self.prefix = ["ip", "netns", "exec", self.namespace]
        subprocess.run(["ip", "netns", "add", self.namespace], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", self.namespace], check=True)
        self.ip("link set lo up")

    def ip(self, command):
        subprocess.run(["ip", "-n", self.namespace, *command.split()], check=True)

    def lose(self, percent):
        """Drop that share of the packets that arrive from the network."""
        chance = "" if percent == 100 else f"numgen random mod 100 < {percent}"
        rules = f"""flush ruleset
            table inet faults {{
                chain arriving {{ type filter hook input priority 0; iifname "eth0" {chance} drop; }}
            }}"""
        subprocess.run([*self.prefix, "nft", "-f", "-"], input=rules, text=True, check=True)

    def set_clock_ahead(self, seconds):
        library = subprocess.check_output(["faketime", "-m", "now", "printenv", "LD_PRELOAD"], text=True).strip()
        self.env |= {"LD_PRELOAD": library, "FAKETIME": f"+{seconds}s", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}

    def cli(self, *arguments):
        command = [*self.prefix, *COMMAND, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=400)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, *arguments, program=COMMAND, supervised=True):
        process = subprocess.Popen(
            [*self.prefix, *program, *map(str, arguments)],
            env=self.env | {supervision.VARIABLE: "1" * supervised},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


class Network(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._hosts = 0

    def __enter__(self):
        self._switch = Host(self, self._folder, "switch")
        self._switch.ip("link add hub up type bridge mcast_snooping 0")
        return self

    def host(self, name):
        self._hosts += 1
        host = Host(self, self._folder, name)
        self._switch.ip(f"link add port{self._hosts} up master hub type veth peer name eth0 netns {host.namespace}")
        host.ip("link set eth0 up")
        self.readdress(host, self._hosts)
        return host

    def readdress(self, host, number):
        host.ip("address flush dev eth0")
        host.ip(f"address add 192.0.2.{number}/24 dev eth0")
