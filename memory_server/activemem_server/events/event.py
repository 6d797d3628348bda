"""One change, and what it means to a subscriber."""

from dataclasses import dataclass
from typing import get_args

import orjson
from lxml import etree

from activemem_schemas.names import Layer, M
from activemem_schemas.wire import Action
from activemem_server.filters import Filter
from activemem_server.parsing import parse_stored
from activemem_server.records import Change


class Event:
    """It is parsed and serialised at most once, however many subscribe.

    `xml` is the new version and `before` the old. An erased version is never sent, and one that is not known
    any more is taken to match every filter.
    """

    __slots__ = (
        "_before_root",
        "_messages",
        "action",
        "before",
        "erased",
        "id",
        "kind",
        "layer",
        "revision",
        "root",
        "xml",
    )

    def __init__(
        self,
        action: Action,
        revision: int | None,
        id: str,
        layer: Layer,
        kind: str,
        xml: str | None = None,
        root: etree._Element | None = None,
        before: str | None = None,
        erased: bool = False,
    ) -> None:
        self.action, self.revision, self.id, self.layer, self.kind = action, revision, id, layer, kind
        self.xml, self.root, self.erased = xml, root, erased
        self.before = before
        self._before_root: etree._Element | None = None
        self._messages: dict[Action, str] = {}

    @classmethod
    def replayed(cls, change: Change) -> "Event":
        revision, action, id, layer, kind, _, xml, before = change
        if action == "erase":
            return cls("remove", revision, id, layer, kind)
        return cls(action, revision, id, layer, kind, xml, None, before)

    @property
    def before_root(self) -> etree._Element | None:
        if self._before_root is None and self.before is not None:
            self._before_root = parse_stored(self.before)
        return self._before_root

    def message(self, action: Action) -> str:
        if action not in self._messages:
            xml = None if self.erased else self.xml or self.before
            fields = {"revision": self.revision, "id": self.id, "layer": self.layer, "kind": self.kind, "xml": xml}
            self._messages[action] = orjson.dumps({"action": action, **fields}).decode()
        return self._messages[action]


@dataclass(frozen=True)
class Interest:
    filter: Filter
    layer: Layer | None = None
    actions: frozenset[Action] = frozenset(get_args(Action))

    def action_for(self, event: Event) -> Action | None:
        action = event.action
        if event.xml is None or not (
            self._covers(event.layer) and self.filter.matches(event.xml, event.kind, event.root)
        ):
            if action == "insert" or not self._matched_before(event):
                return None
            action = "leave" if action == "replace" else "remove"
        return action if action in self.actions else None

    def _matched_before(self, event: Event) -> bool:
        root = event.before_root
        if event.before is None or root is None:
            kinds = self.filter.kinds
            return self._covers(event.layer) and (event.action == "remove" or kinds is None or event.kind in kinds)
        return self._covers(root.get(M + "layer")) and self.filter.matches(event.before, root.tag, root)

    def _covers(self, layer: str | None) -> bool:
        return self.layer is None or self.layer == layer
