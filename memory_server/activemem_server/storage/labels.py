"""What renaming asks of a journal: which object a label stands for, and giving its documents another."""

from collections.abc import Collection, Mapping
from typing import Protocol


class LabelReader(Protocol):
    """An object gets its id with its first document of one of `OBJECT_KINDS`."""

    def object_ids(self, label: str | None = None) -> dict[str, str]:
        """By label: of all objects, or of one."""

    def successors(self, label: str | None = None) -> dict[str, str]:
        """By each label, or just one, that an object has given up and no other has taken: the one that it has now."""


class LabelEditor(Protocol):
    """A former label stands for its object until it is released, or the document of its rename is removed."""

    def release_label(self, label: str) -> None:
        """It no longer stands for the object that had it."""

    def move_label(self, old: str, new: str, rename: str) -> None:
        """Gives the object its new label. In a merge, the one that had the label keeps its id."""

    def relabel(
        self, old: str, new: str, revisions: tuple[int, int], now: float, kinds: Collection[str] | None = None
    ) -> set[str]:
        """Stores a next version of each document that names `old`, with all else unchanged, and returns their kinds.

        Those written from the first of `revisions` to the second are left: they came after the rename.
        """

    def adopt_ids(self, ids: Mapping[str, str]) -> None:
        """From another memory. Neither a label nor an id that is in use here is taken."""
