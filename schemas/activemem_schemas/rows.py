"""Answers as rows of a table, so that `pandas.DataFrame(memory.episodes())` needs nothing else."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from activemem_schemas.model import Model

Columns = dict[str, tuple[str | int, ...]]
"""The attributes and indexes that lead to each column's value."""


def columns(*names: str) -> Columns:
    return {name: (name,) for name in names}


def location_columns(field: str | None = None) -> Columns:
    paths = columns("place") | {axis: ("position", n) for n, axis in enumerate("xyz")} | columns("world", "camera")
    return {f"{field}_{name}": (field, *path) for name, path in paths.items()} if field else paths


class Row(Model, Mapping[str, Any]):
    """Its attributes are nested and typed. As a mapping, it has flat columns."""

    COLUMNS: ClassVar[Columns]

    def __getitem__(self, column: str) -> Any:
        value: Any = self
        for step in self.COLUMNS[column]:
            if value is not None:
                value = getattr(value, step) if isinstance(step, str) else value[step]
        if value is None and (isinstance(step, int) or column.endswith("_m")):
            return math.nan  # keeps the column numeric, even if no row has a value
        return ", ".join(each.label for each in value) if isinstance(value, list) else value

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return iter(self.COLUMNS)

    def __len__(self) -> int:
        return len(self.COLUMNS)
