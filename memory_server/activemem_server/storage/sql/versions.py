"""Reading many versions with few queries, and only a few megabytes of them at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lxml import etree

from activemem_schemas.kinds.objects import SECOND_LABEL
from activemem_schemas.names import Layer
from activemem_server.storage.parsing import parsed
from activemem_server.storage.records import READ_BYTES, label_key
from activemem_server.storage.sql.database import Database

_PAGE = 1000


class VersionRow(NamedTuple):
    """`xml` is None in a tombstone. All but `revision` is None if it has been trimmed."""

    revision: int
    id: str
    layer: Layer
    kind: str
    first_revision: int
    label: str | None
    xml: str | None
    checksum: int | None


def first_versions(database: Database, revisions: Sequence[int], max_bytes: float = READ_BYTES) -> list[VersionRow]:
    """The first few of these, in their order."""
    query = (
        "SELECT n.value, c.id, c.layer, c.kind, c.first_revision, c.label, c.xml, c.checksum "
        "FROM numbers(?) AS n LEFT JOIN changes c ON c.revision = n.value"
    )
    return list(map(VersionRow._make, database.rows_up_to(max_bytes, (6,), query, list(revisions[:_PAGE]))))


def pages(database: Database, revisions: Sequence[int]) -> Iterator[list[VersionRow]]:
    done = 0
    while done < len(revisions):
        page = first_versions(database, revisions[done : done + _PAGE])
        done += len(page)
        yield page


def roots(database: Database, revisions: Sequence[int]) -> Iterator[tuple[VersionRow, etree._Element]]:
    """Of those that are there and can be parsed."""
    for page in pages(database, revisions):
        for row in page:
            if row.xml is not None and (root := parsed(row.xml)) is not None:
                yield row, root


def second_labels(database: Database, revisions: Sequence[int]) -> dict[int, str]:
    """Of versions whose kinds have one."""
    return {row.revision: label_key(root.get(SECOND_LABEL[row.kind], "")) for row, root in roots(database, revisions)}
