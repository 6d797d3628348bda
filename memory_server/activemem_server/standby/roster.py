"""The addresses of all servers of a memory, which clients learn from whichever is active."""

import socket
import time
from collections.abc import Callable
from ipaddress import ip_address

from pydantic import BaseModel, TypeAdapter

from activemem_server.auth.addresses import addresses
from activemem_server.settings import DAY_S, HOUR_S, Settings
from activemem_server.storage.private import Private

_NAME = "servers.json"
_RENEW_S, _FORGET_S = HOUR_S, 7 * DAY_S
_MOST_URLS, _MOST_OF_ONE = 16, 3
"""Clients ask each of them during a takeover."""


class _Entry(BaseModel):
    seen_s: float
    only_on: str | None
    """The machine, for an address on loopback: elsewhere it would lead to some other program."""


_FILE = TypeAdapter(dict[str, _Entry])


class Roster:
    def __init__(self, settings: Settings, on_change: Callable[[list[str]], None] | None = None) -> None:
        self._settings, self._on_change = settings, on_change
        self._scheme = "https://" if settings.tls else "http://"
        self.own = self._own_urls()
        self.urls = list(self.own)
        """This server's come first."""

    def _own_urls(self) -> list[str]:
        settings = self._settings
        if settings.address:
            return [self._scheme + settings.address]
        hosts = addresses(settings.host)[:_MOST_OF_ONE]
        return [f"{self._scheme}{f'[{host}]' if ':' in host else host}:{settings.port}" for host in hosts]

    def renew(self, private: Private) -> None:
        """It blocks. Of two servers that write at once one may be left out, until its next call."""
        now_s, machine, self.own = time.time(), socket.gethostname(), self._own_urls()
        stored = _FILE.validate_json(private.read(_NAME) or b"{}")
        entries = {url: entry for url, entry in stored.items() if entry.seen_s > now_s - _FORGET_S}
        if any(url not in entries or entries[url].seen_s < now_s - _RENEW_S for url in self.own):
            is_local = not self._settings.address and ip_address(self._settings.host).is_loopback
            entries = {url: entry for url, entry in entries.items() if url not in self.own}
            entries |= dict.fromkeys(self.own, _Entry(seen_s=now_s, only_on=machine if is_local else None))
            entries = dict([*entries.items()][-_MOST_URLS:])
            private.write(_NAME, _FILE.dump_json(entries), locked=False)
        others = [
            url
            for url, entry in sorted(entries.items())
            if url not in self.own and url.startswith(self._scheme) and entry.only_on in (None, machine)
        ]
        known, self.urls = self.urls, [*self.own, *others]
        if self.urls != known and self._on_change:
            self._on_change(others)
