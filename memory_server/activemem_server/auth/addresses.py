"""The addresses at which other devices can reach the server."""

import re
import socket
from ipaddress import ip_address, ip_network

import psutil

_OWN_GUESTS = re.compile(
    r"docker|br-|veth(?!ernet)|vethernet \((wsl|default|nat|docker)|virbr|vm(net|ware)|vbox|bridge1\d\d|virtualbox",
    re.I,
)
"""Interfaces that lead to this machine's containers and virtual machines, by their names on the three systems."""
_TUNNELS = re.compile(r"u?tun|tap|wg|zt|ppp|ipsec|feth|tailscale|zerotier|wireguard|nordlynx|.*vpn|.*anyconnect", re.I)
_WIRELESS = re.compile(r"wl|wi-?fi|en0$", re.I)
_SHARED, _HOME = ip_network("100.64.0.0/10"), ip_network("192.168.0.0/16")
_VIRTUALBOX = ip_network("192.168.56.0/24")


def addresses(host: str) -> list[str]:
    """Where a server that listens on `host` can be reached from outside, the likeliest for a phone first.

    The default route is no guide, as a VPN takes it over.
    """
    if host != "0.0.0.0":
        return [host]
    states = psutil.net_if_stats()
    found = [
        (_unlikeliness(name, each.address, each.netmask, states[name].flags), each.address)
        for name, assigned in psutil.net_if_addrs().items()
        for each in assigned
        if each.family == socket.AF_INET and name in states and states[name].isup
        if not ip_address(each.address).is_loopback
    ]
    return [address for _, address in sorted(found)]


def _unlikeliness(name: str, address: str, netmask: str | None, flags: str) -> tuple[bool, ...]:
    """Windows calls many adapters just "Ethernet 2", so the address counts too."""
    ip = ip_address(address)
    tunnel = _TUNNELS.match(name) or "pointopoint" in flags or netmask == "255.255.255.255"
    guests = _OWN_GUESTS.match(name) or ip in _VIRTUALBOX
    return bool(guests), ip.is_link_local, bool(tunnel), not _WIRELESS.match(name), ip in _SHARED, ip not in _HOME
