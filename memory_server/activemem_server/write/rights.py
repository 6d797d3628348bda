"""Which documents a client may write, if it does not manage the memory.

It changes what it created. With an agent's lease, it also changes what any copy of that agent created, and a stand-in
has the rights of the agent that it replaces. All else here is a narrow exception that teaching or a camera needs.
"""

from collections.abc import Callable, Set

from lxml import etree

from activemem_schemas.document import Document
from activemem_schemas.kinds.cameras import Camera
from activemem_schemas.kinds.landmarks import Board
from activemem_schemas.kinds.lessons import ViewVerdict
from activemem_schemas.kinds.maps import ScaleRequest
from activemem_schemas.kinds.objects import Correction, Rename, View
from activemem_schemas.kinds.planes import Plane
from activemem_schemas.kinds.policies import Policy
from activemem_schemas.kinds.worlds import Adjustment
from activemem_schemas.names import M
from activemem_schemas.problems import Refusal
from activemem_server.auth.access import Client
from activemem_server.storage.records import CurrentVersion
from activemem_server.write.drafts import Draft, typed

_IN_CHARGE = {
    "anchor": "anchoring",
    "candidate": "anchoring",
    "exclusion": "search",
    "lesson": "teaching",
    "plane": "mosaicing",
    "recollection": "anchoring",
    "scene-label": "context",
    "track-request": "tracking",
    "view-verdict": "teaching",
}
"""Kinds that others write or edit for an agent to work on, and that agent."""
_KEEPERS = {"candidate": "candidates"}
"""Kinds that an agent keeps up to date and within bounds, also once another has put one back."""

SCALING = "change a world's scale"
_ADJUSTERS = {"anchoring", "pose"}
"""The agents that find out that a world's frame has changed."""

_CONSOLE = "console"
"""It has a place in `m:source`, but is no agent: no lease reaches what people did there."""


class RightsGuard:
    """Judges the steps of one transaction. `agent` is the one whose lease the transaction holds."""

    def __init__(self, client: Client, agent: str | None = None, stands_in_for: Set[str] = frozenset()) -> None:
        self._client, self._agent = client, agent
        self._acts_as = {agent, *stands_in_for} - {None, _CONSOLE}
        self._teacher: str | None = None

    def creator_of_new(self, kind: str) -> str:
        """A view from a lesson belongs to whoever accepted it, though the teaching agent stores it."""
        if kind == View.KIND and self._teacher:
            return self._teacher
        return f"{self._client.name}/{self._agent}" if self._agent else self._client.name

    def check_change(self, old: CurrentVersion, read: Callable[[], etree._Element], draft: Draft | None) -> None:
        """A replace, or without a draft a remove. `read` gives the stored version."""
        if old.kind == ViewVerdict.KIND and _IN_CHARGE[old.kind] in self._acts_as:
            self._teacher = creator_of(read())
        if self._client.manage:
            return
        if old.kind in (Policy.KIND, Rename.KIND, Adjustment.KIND):  # what the server does later rests on these
            self._client.must_manage(f"change or remove a {old.kind}")
        creator = creator_of(stored := read())
        client, _, agent = creator.partition("/")
        if client == self._client.name or self._acts_as & {agent, _IN_CHARGE.get(old.kind), _KEEPERS.get(old.kind)}:
            return
        before = typed(stored)
        if not (before and self._is_exception(before, draft)):
            self._client.must_manage(f"{'replace' if draft else 'remove'} the {old.kind} {old.id} of {creator}")

    def check_content(self, draft: Draft) -> None:
        """Of a lasting insert or a replace that would make an agent act on what others have stored."""
        if self._client.manage:
            return
        if draft.kind == Adjustment.KIND and not self._acts_as & _ADJUSTERS:
            self._client.must_manage("adjust a world without the lease of the pose or the anchoring agent")
        if _recorder_of(draft) not in (None, self._agent, *self._acts_as):
            self._client.must_manage(f"write a {draft.kind} without the lease of the agent that it is for")

    def _is_exception(self, before: Document, draft: Draft | None) -> bool:
        after = draft.document if draft else None
        if draft and type(after) is not type(before):
            return False
        match before:
            case Camera():  # whoever publishes under a camera's name describes it
                return isinstance(after, Camera) and (after.name, after.ttl_s) == (before.name, None)
            case Board():
                return not isinstance(after, Board) or (after.camera, after.ttl_s) == (before.camera, None)
            case Plane():
                return isinstance(after, Plane) and _content(after) == _content(before) | {"name": after.name}
        return False


def check_kind(client: Client, draft: Draft) -> None:
    """What can be judged without the journal, so for fleeting documents too."""
    if draft.kind == Policy.KIND:
        client.must_manage("store a policy")
    elif draft.kind == ScaleRequest.KIND:
        client.must_manage(SCALING)
    elif draft.kind == Rename.KIND and draft.fleeting:
        raise Refusal("invalid", "a rename cannot be fleeting: leave out m:fleeting")
    elif draft.kind == Rename.KIND and draft.ttl_s:
        client.must_manage("store a rename that expires")
    elif draft.fleeting and (draft.kind == Correction.KIND or _recorder_of(draft) is not None):
        client.must_manage(f"store a fleeting {draft.kind}, which would act but leave no record")


def _recorder_of(draft: Draft) -> str | None:
    """The agent that keeps such a record for itself, and later does what it says."""
    if draft.kind == "dead-letter":
        return "/".join(filter(None, (draft.root.get("agent"), draft.root.get("variant"))))
    return "anchoring" if draft.kind == "withdrawal" else None


def is_person(source: str) -> bool:
    return source.partition("/")[2] in ("", _CONSOLE)


def creator_of(stored: etree._Element) -> str:
    """`CLIENT`, or `CLIENT/AGENT` if it was inserted under that agent's lease."""
    return stored.get(M + "creator") or stored.get(M + "source", "")


def _content(document: Document) -> dict[str, object]:
    return {name: value for name, value in document if name not in ("id", "revision", "stored", "source")}
