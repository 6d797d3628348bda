"""The client's calls that change an object as a whole."""

from activemem._questions import _segment
from activemem._teaching import Teaching
from activemem._transaction import new_id
from activemem_schemas.names import normal_label
from activemem_schemas.wire import Erased, Renamed


class Objects(Teaching):
    """The part of `Memory` that renames and erases. Neither needs an agent."""

    async def rename(self, old: str, new: str, *, merge: bool = False) -> Renamed:
        """Gives an object another label, in its history too. Its id, and the ids of its documents, stay.

        Raises `NotFound` if no object is called `old`, and `Conflict` if one is called `new`. With `merge`, the two
        become one instead, for good.
        """
        path, body = f"/v1/objects/{_segment(normal_label(old))}", {"label": normal_label(new), "merge": merge}
        return await self._call(Renamed, "PATCH", path, {}, json=body, headers={"Idempotency-Key": new_id()})

    async def forget(self, label: str) -> Erased:
        """Erases an object, also from the history and the disk, and blanks it in the pictures that stay."""
        return await self._call(Erased, "POST", "/v1/erasures", {}, json={"label": label})
