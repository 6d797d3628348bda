"""Reads tables of scenes and their objects, as spreadsheets and people save them."""

import csv
import io
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from activemem_schemas.errors import InputError
from activemem_schemas.names import normal_label

_MOST_BYTES = 20_000_000
_HEADER_WITHIN = 30
_COLUMNS = ("image", "scene", "objects")


@dataclass(frozen=True)
class Row:
    line: int
    image: str
    scene: str | None
    objects: frozenset[str]


def read_rows(path: Path) -> list[Row]:
    """The rows under the header `image,scene,objects`, in any order and case. `scene` may be missing."""
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise InputError(f"{path} is over {_MOST_BYTES // 10**6} MB; use a sample of its rows")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from None
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter, header = _find_header(path, lines)
    rows = []
    for line, cells in _records(path, lines, start + 1, delimiter):
        if not any(cells) or cells[0].startswith(("# ", "```")) or _names(cells)[: len(header)] == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}, has more cells than the header: put | between objects, and quote a cell that "
                f"holds {delimiter!r}"
            )
        named = dict(zip(header, cells, strict=False))
        if "objects" not in named and "scene" not in named:
            raise InputError(
                f"{path}, line {line}, has only {cells[0]!r}, and no scene or objects; remove it if it is a note"
            )
        try:
            scene = normal_label(_plain(named["scene"]).rstrip(".")) if named.get("scene") else None
            objects = frozenset(
                normal_label(_plain(name)) for name in named.get("objects", "").split("|") if name.strip()
            )
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        rows.append(Row(line, named.get("image", ""), scene, objects))
    if not rows:
        raise InputError(f"{path} has a header, but no rows under it")
    _check_separator(path, rows)
    return rows


def _plain(name: str) -> str:
    """With full-width letters and ligatures spelt the ordinary way."""
    return unicodedata.normalize("NFKC", name)


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in ",;\t":
            names = _names(next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []))
            if "image" in names and "objects" in names:
                if twice := [name for name in _COLUMNS if names.count(name) > 1]:
                    raise InputError(f"{path} has two columns called {twice[0]}; remove or rename one")
                while not names[-1]:
                    names.pop()
                return number, delimiter, names
    raise InputError(
        f"{path} has no header with the columns image, scene and objects, between commas, semicolons or tabs"
    )


def _records(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}, cannot be read ({error}); check its quotation marks") from None


def _check_separator(path: Path, rows: list[Row]) -> None:
    """Lists with commas would be taken for one long name each."""
    if all(len(row.objects) < 2 for row in rows):
        for row in rows:
            if any("," in name or ";" in name for name in row.objects):
                raise InputError(
                    f"{path}, line {row.line}: put | between objects, as in cup|keyboard, not a comma or a semicolon"
                )
