"""The sign-ins that have been ended before their time."""

import logging
import math
from contextlib import suppress

from pydantic import BaseModel, TypeAdapter, ValidationError

from activemem_schemas.problems import Refusal, storage_failure
from activemem_server.storage.private import Private

log = logging.getLogger(__name__)

PER_CLIENT = 1000
_NAME = "sign-outs.json"
_EVERYONE = ""


class _EndedSessions(BaseModel):
    sign_ins: dict[str, float] = {}
    """When each ended, oldest first."""
    all_until: float = 0
    """So has every sign-in that was made until this time. It stands in for those that are no longer listed."""

    @property
    def latest(self) -> float:
        return max([self.all_until, *self.sign_ins.values()])


_FILE = TypeAdapter(dict[str, _EndedSessions])


class SignOuts:
    """By client, so that no client's sign-outs crowd out another's."""

    def __init__(self, private: Private, lifetime_s: float, now: float) -> None:
        self._private, self._lifetime_s = private, lifetime_s
        try:
            self._clients = {} if (saved := private.read(_NAME)) is None else _FILE.validate_json(saved)
        except ValidationError:
            log.warning("The memory's %s is damaged, so every browser must sign in again", _NAME)
            self._clients = {_EVERYONE: _EndedSessions(all_until=math.floor(now) - 1)}
            with suppress(Refusal):
                self._save()

    def has(self, client: str, sign_in: str, made_at: float) -> bool:
        records = filter(None, map(self._clients.get, (client, _EVERYONE)))
        return any(sign_in in ended.sign_ins or made_at <= ended.all_until for ended in records)

    def add(self, client: str, sign_in: str, now: float) -> None:
        """It holds in this process even if it cannot be saved."""
        ended = self._clients.setdefault(client, _EndedSessions())
        ended.sign_ins[sign_in] = now
        if len(ended.sign_ins) > PER_CLIENT:
            ended.all_until = max(ended.all_until, ended.sign_ins.pop(next(iter(ended.sign_ins))))
        self._clients = {name: each for name, each in self._clients.items() if each.latest >= now - self._lifetime_s}
        self._save()

    def _save(self) -> None:
        try:
            self._private.write(_NAME, _FILE.dump_json(self._clients))
        except OSError as error:
            raise storage_failure(error) from None
