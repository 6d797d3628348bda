"""Turns a selection into a query."""

import re
from typing import Any

from activemem_server.storage.records import Selection, label_key
from activemem_server.storage.sql.database import Database

_MOST_WORDS, _LONGEST_WORD = 8, 200
_UNLIKE = re.compile(r"[^\w -]")
"""What either engine might take for an escape. `_` stands for any character, so it can only let more through."""


def selecting(database: Database, selection: Selection, limit: int, after: int | None) -> tuple[str, list[Any]]:
    """A query for rows of `documents`, in order, and its values."""
    index = _best_index(selection)
    beyond, direction = ("<", "DESC") if selection.newest else (">", "ASC")
    position, order = f"d.first_revision {beyond} ?", f"d.first_revision {direction}"
    if selection.by_time:
        time = "(SELECT time FROM documents INDEXED BY by_position WHERE first_revision = ?)"
        position, order = f"(d.time, d.first_revision) {beyond} ({time}, ?)", f"d.time {direction}, {order}"
    kinds = None if selection.kinds is None else [kind for kind in selection.kinds if "\0" not in kind]
    only_kind = kinds[0] if kinds and len(kinds) == 1 else None
    several = only_kind is None and index not in (None, "by_position")
    tests = {
        "d.id = ?": selection.id,
        "d.label == ?": None if selection.label is None else label_key(selection.label),
        "d.camera == ?": selection.camera,
        "d.first_revision IN (SELECT first_revision FROM blob_uses WHERE sha256 = ?)": selection.blob,
        "d.revision > ?": selection.written_after,
        "d.layer = ?": selection.layer,
        "d.time >= ?": selection.since,
        "d.time <= ?": selection.until,
        position: after,
        "d.kind == ?": only_kind,
        "d.kind IN ?": kinds if only_kind is None and not several else None,
    }
    values: list[Any] = [limit]
    wanted = []
    for test, value in tests.items():
        if value is not None:
            values.append(value)
            wanted.append(test.replace("?", f"?{len(values)}"))
    for words in selection.containing:
        if 0 < len(words) <= _MOST_WORDS:
            holds = " OR ".join(f"xml LIKE ?{len(values) + n}" for n in range(1, len(words) + 1))
            wanted.append(f"(SELECT {holds} FROM changes WHERE revision = d.revision)")
            values += [f"%{_UNLIKE.sub('_', word[:_LONGEST_WORD])}%" for word in words]
    source = f"documents d {f'INDEXED BY {index} ' if index else ''}WHERE {' AND '.join(wanted) or 'TRUE'}"
    if not several:
        return f"SELECT * FROM {source} ORDER BY {order} LIMIT ?1", values
    if kinds is None:
        return database.across_kinds(source, None, order), values
    return database.across_kinds(source, f"?{len(values) + 1}", order), [*values, kinds]


def _best_index(selection: Selection) -> str | None:
    if selection.id is not None:
        return None
    if selection.blob:
        return "by_position"
    timed = selection.since or selection.until or selection.by_time
    if selection.label is not None:
        return "by_label_and_time" if timed else "by_label"
    if timed:
        return "by_time"
    if selection.camera is not None:
        return "by_camera"
    return "by_position" if selection.kinds is None else "by_kind"
