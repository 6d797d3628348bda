"""Puts the SQL of `sql/database.py` into PostgreSQL's dialect, in forms that leave its planner one good way."""

import itertools
import re
from functools import lru_cache
from typing import Any

PREFIX = 200
"""The characters of a label, camera or kind that an index holds. Two must fit in an entry of 2,704 bytes."""

_KINDS = f"""(
    WITH RECURSIVE kinds(kind) AS (
        (SELECT left(kind, {PREFIX}) FROM documents INDEXED BY by_kind WHERE TRUE ORDER BY 1 LIMIT 1)
        UNION ALL SELECT (
            SELECT left(kind, {PREFIX}) FROM documents INDEXED BY by_kind WHERE left(kind, {PREFIX}) > kinds.kind
            ORDER BY 1 LIMIT 1
        ) FROM kinds WHERE kind IS NOT NULL
    ) SELECT kind FROM kinds WHERE kind IS NOT NULL
)"""
_FORMS = (
    (r"IN (\$\d+)", r"= ANY(\1)"),
    (r"IN \((SELECT (?:[^()]|\([^()]*\))*)\)", r"= ANY(ARRAY(\1))"),
    (r"numbers\((\$\d+)\) AS n", r"unnest(\1::bigint[]) AS n(value)"),
    (r"([\w.]+) == ([\w.$]+)", rf"(left(\1, {PREFIX}) = left(\2, {PREFIX}) AND \1 = \2)"),
    (r"INDEXED BY (\w+) WHERE", r"WHERE layer <> '\1' AND"),
    (r"CROSS JOIN (\w+) (\w) ON (\S+ = [\w.]+)", r"CROSS JOIN LATERAL (SELECT * FROM \1 \2 WHERE \3 OFFSET 0) \2"),
    (
        r"LEFT JOIN (\w+) (\w) ON (\S+ = [\w.]+)",
        r"LEFT JOIN LATERAL (SELECT * FROM \1 \2 WHERE \3 OFFSET 0) \2 ON TRUE",
    ),
    (r"group_concat\(", "string_agg("),
)


@lru_cache(512)
def translate(query: str) -> str:
    numbers = itertools.count(1)
    query = re.sub(r"\?(\d*)", lambda mark: f"${mark[1] or next(numbers)}", query)
    for form, replacement in _FORMS:
        query = re.sub(form, replacement, query)
    return query


@lru_cache(512)
def up_to_bytes(query: str, texts: tuple[int, ...], limit: int) -> str:
    """The rows before which these columns hold at most the parameter `limit`, with their sum as a last column.

    The length of a long text is known without reading it.
    """
    names = ", ".join(f"column_{number}" for number in range(max(texts) + 1))
    size = " + ".join(f"coalesce(octet_length(column_{number}), 0)" for number in texts)
    before = f"sum({size}) OVER (ROWS UNBOUNDED PRECEDING) - ({size}) AS before"
    return (
        f"SELECT * FROM (SELECT *, {before} FROM ({translate(query)}) AS found({names})) AS q WHERE before <= ${limit}"
    )


def across_kinds(source: str, kinds: str | None, order: str) -> str:
    each, test = (
        (f"unnest({kinds}::text[])", "d.kind == k.kind") if kinds else (_KINDS, f"left(d.kind, {PREFIX}) = k.kind")
    )
    first = f"ORDER BY {order} LIMIT ?1"
    return f"SELECT d.* FROM {each} AS k(kind), LATERAL (SELECT * FROM {source} AND {test} {first}) d {first}"


def insertion(tables: tuple[str, ...]) -> str:
    """One statement. It takes a list of rows for each table."""
    *others, last = (f"INSERT INTO {table} SELECT * FROM unnest(${n}::{table}[])" for n, table in enumerate(tables, 1))
    return f"WITH {', '.join(f'part_{n} AS ({each})' for n, each in enumerate(others))} {last}" if others else last


def escaped(values: Any) -> tuple[Any, ...]:
    """PostgreSQL's text cannot hold NUL, which a key or a query can. XML holds neither that nor U+0001."""
    return tuple(
        [
            each.replace("\1", "\1" + "1").replace("\0", "\1" + "0")
            if type(each) is str and ("\0" in each or "\1" in each)
            else list(escaped(each))
            if type(each) is list
            else each
            for each in values
        ]
    )


def unescaped(row: Any) -> tuple[Any, ...]:
    return tuple(
        [
            each.replace("\1" + "0", "\0").replace("\1" + "1", "\1") if type(each) is str and "\1" in each else each
            for each in row
        ]
    )
