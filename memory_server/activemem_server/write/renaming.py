"""Inserting a `rename` document renames an object, in the same commit. Its former label then stands for the new one."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from lxml import etree

from activemem_schemas.kinds.lessons import Lesson
from activemem_schemas.kinds.objects import SECOND_LABEL, Correction, Rename, View
from activemem_schemas.problems import Refusal
from activemem_server.storage.journal import Editor, scan
from activemem_server.storage.parsing import parsed
from activemem_server.storage.records import OBJECT_KINDS, Selection, label_key
from activemem_server.write.catalogue import Schema
from activemem_server.write.drafts import Draft, typed
from activemem_server.write.transactions import Request, Step

_LABEL_NAMES = {"label", *SECOND_LABEL.values()}


class Move(NamedTuple):
    """The label `new` is taken: by the object `old`, or, if the two are the same, by a new one."""

    old: str
    new: str


def rename_in(step: Step, request: Request) -> Rename | None:
    """An imported one is history, and is not carried out again."""
    document = step.draft.document if step.draft and step.action == "insert" else None
    return document if type(document) is Rename and not request.imported else None


def forward(draft: Draft, successor: Callable[[str], str]) -> None:
    """Gives a document the labels that its objects have now: its writer may not have heard of a rename."""
    if draft.kind == Rename.KIND or not any(map(draft.mentions, _LABEL_NAMES)):
        return
    changed = False
    for node in draft.root.iter(etree.Element) if draft.document else [draft.root]:
        for name in ("label", SECOND_LABEL.get(node.tag, "label")):
            if (text := node.get(name)) is not None and (label := successor(label_key(text))) != label_key(text):
                node.set(name, label)
                changed = True
    if changed:
        if draft.schema:
            draft.schema.check(draft.root)
        draft.label = draft.label and successor(draft.label)
        draft.document = draft.document and typed(draft.root)


class PendingLabels:
    """What the labels will stand for once the steps that have been checked so far are applied."""

    def __init__(self, editor: Editor, catalogue: Mapping[str, Schema], any_former: bool) -> None:
        self._editor, self._catalogue, self._any_former = editor, catalogue, any_former
        self._moves: list[Move] = []
        self._written: set[str | None] = set()

    def check(self, step: Step, request: Request) -> Move | None:
        """It forwards the step's document, except for a label that it teaches."""
        if (draft := step.draft) is None:
            return None
        move = None
        if rename := rename_in(step, request):
            self._check_rename(rename, request)
            self._moves.append(move := Move(rename.old, rename.label))
        elif self._any_former or self._moves:
            if (taught := _taught_label(draft, step, request)) and self._successor(taught) != taught:
                self._moves.append(move := Move(taught, taught))
            if not request.imported:
                forward(draft, self._successor)
        self._written.add(draft.label)
        return move

    def _successor(self, label: str) -> str:
        found = self._editor.successors(label).get(label, label)
        for old, new in self._moves:
            if old == found or new == label:
                found = new
        return found

    def _is_object(self, label: str) -> bool:
        last = next((move for move in reversed(self._moves) if label in move), None)
        return (
            last.new == label if last else bool(self._editor.select(Selection(frozenset(OBJECT_KINDS), label=label), 1))
        )

    def _check_rename(self, rename: Rename, request: Request) -> None:
        old, new, client = rename.old, rename.label, request.author.client
        if (now := self._successor(old)) != old:
            raise Refusal("not-found", f"{old!r} has been renamed: it is called {now!r} now")
        if old in self._editor.erasures_under_way():
            raise Refusal("not-found", f"{old!r} is being forgotten")
        if old not in self._written and all(
            each.kind == Rename.KIND for each in scan(self._editor, Selection(label=old))
        ):
            raise Refusal("not-found", f"no object is called {old!r}; `activemem objects` lists them")
        if new == old:
            raise Refusal("invalid", f"it is called {old!r} already; names ignore letter case")
        if self._is_object(new):
            if not rename.merge:
                raise Refusal("exists", f"there is a {new!r} already; if both are the same object, ask to merge them")
            client.must_manage(f"merge {old!r} into {new!r}")
        elif self._successor(new) not in (new, old):
            client.must_manage(f"give {old!r} the name {new!r}, which another object had")
        for kind, schema in self._catalogue.items():
            examples = [] if schema.built_in else self._editor.select(Selection(frozenset({kind}), label=old), 1)
            if examples and (root := parsed(examples[0].xml)) is not None:
                was_valid = not schema.fault_in(root)
                root.set("label", new)
                if was_valid and (fault := schema.fault_in(root)):
                    raise Refusal("invalid", f"the schema of {kind} does not allow the label {new!r}: {fault}")


def _taught_label(draft: Draft, step: Step, request: Request) -> str | None:
    """What an agent derives, or writes under its lease, may rest on what came before a rename, and teaches nothing."""
    if request.imported:
        return draft.label if draft.kind in OBJECT_KINDS and not draft.fleeting else None
    if step.action != "insert" or draft.fleeting or draft.sources or request.fence:
        return None
    if isinstance(draft.document, Correction):
        return draft.document.actual
    return draft.label if draft.kind in (View.KIND, Lesson.KIND) else None
