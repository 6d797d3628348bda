"""One change, and what it means to a subscriber."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

import orjson

from activemem_schemas.names import Layer, M
from activemem_schemas.wire import Action
from activemem_server.events.filters import Filter, Matcher, ParsedDocument
from activemem_server.events.filters.candidate import start_tag
from activemem_server.events.filters.filter import LEAST_COST_S
from activemem_server.storage.parsing import parse_stored
from activemem_server.storage.records import Change, Version


class Event:
    """It is serialised at most once, however many subscribe.

    `xml` is the new version and `before` the old. An erased version is never sent, and one that is not known
    any more is taken to match every filter.
    """

    __slots__ = ("_lane", "_messages", "_old", "action", "before", "erased", "id", "kind", "layer", "new", "revision")

    def __init__(
        self,
        action: Action,
        revision: int | None,
        id: str,
        layer: Layer,
        kind: str,
        xml: str | None = None,
        before: str | None = None,
        erased: bool = False,
    ) -> None:
        self.action, self.revision, self.id, self.layer, self.kind = action, revision, id, layer, kind
        self.before, self.erased = before, erased
        self.new = None if xml is None else ParsedDocument(xml, kind, layer)
        self._old: ParsedDocument | None = None
        self._lane: tuple[str, str | None] | None = None
        self._messages: dict[Action, str] = {}

    @classmethod
    def of(
        cls, version: Version, attributes: Mapping[str, str] | None, revision: int | None, before: str | None = None
    ) -> "Event":
        """An insert, or the replace of `before`."""
        action: Action = "insert" if before is None else "replace"
        event = cls(action, revision, version.id, version.layer, version.kind, version.xml, before)
        event._lane = version.kind, version.camera
        if event.new:
            event.new.attributes = attributes
        return event

    @classmethod
    def replayed(cls, change: Change) -> "Event":
        """For a thread: it does the parsing that `old` needs, and keeps no tree."""
        revision, action, id, layer, kind, _, xml, before = change
        if action == "erase":
            return cls("remove", revision, id, layer, kind)
        event = cls(action, revision, id, layer, kind, xml, before)
        event._old = event.old
        return event

    @property
    def old(self) -> ParsedDocument | None:
        if self._old is None and self.before is not None:
            self._old = ParsedDocument(self.before, self.kind, self.layer)
            if self.action == "replace":  # which may have changed both
                root = parse_stored(start_tag(self.before))
                self._old.kind, self._old.layer = root.tag, root.get(M + "layer")
        return self._old

    @property
    def lane(self) -> tuple[str, str | None]:
        """Its kind and camera."""
        if self._lane is None:
            camera = None
            if version := self.new or self.old:
                root = parse_stored(start_tag(version.xml)) if version.root is None else version.root
                camera = root.get("camera")
            self._lane = self.kind, camera
        return self._lane

    @property
    def size(self) -> int:
        return (len(self.new.xml) if self.new else 0) + len(self.before or "")

    def drop_trees(self) -> None:
        for version in (self.new, self._old):
            if version:
                version.drop_trees()

    def message(self, action: Action) -> str:
        if action not in self._messages:
            xml = None if self.erased else self.new.xml if self.new else self.before
            fields = {"revision": self.revision, "id": self.id, "layer": self.layer, "kind": self.kind, "xml": xml}
            self._messages[action] = orjson.dumps({"action": action, **fields}).decode()
        return self._messages[action]


@dataclass(frozen=True)
class Interest:
    filter: Filter
    layer: Layer | None = None
    actions: frozenset[Action] = frozenset(get_args(Action))

    def cost_s(self, event: Event) -> float:
        cost_s = self.filter.cost_s(event.new) if event.new else LEAST_COST_S
        return cost_s + self.filter.cost_s(old) if event.before and (old := event.old) else cost_s

    def action_now(self, event: Event) -> Action | None:
        """For a caller that has seen `cost_s`."""
        for version in self._versions(event):
            if self.filter.matches(version):
                return self._action(event, version)
        return self._action(event, None)

    async def action_for(self, event: Event, matcher: Matcher) -> Action | None:
        if not (versions := self._versions(event)):
            await matcher.take_turn()
        for version in versions:
            if await matcher.matches(self.filter, version):
                return self._action(event, version)
        return self._action(event, None)

    def _versions(self, event: Event) -> list[ParsedDocument]:
        """The new one first."""
        if event.new and event.before is None and self.layer is None:  # by far the most usual
            return [event.new]
        return [each for each in (event.new, event.old) if each and self.layer in (None, each.layer)]

    def _action(self, event: Event, matching: ParsedDocument | None) -> Action | None:
        action = event.action
        if matching is None or matching is not event.new:
            if action == "insert" or not (matching or self._may_have_matched(event)):
                return None
            action = "leave" if action == "replace" else "remove"
        return action if action in self.actions else None

    def _may_have_matched(self, event: Event) -> bool:
        kinds = self.filter.kinds
        return (
            event.before is None
            and self.layer in (None, event.layer)
            and (event.action == "remove" or kinds is None or event.kind in kinds)
        )
