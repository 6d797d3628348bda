"""Writes a memory out as plain files, through its API."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from activemem import Adjustment, InputError, Memory, NotFound
from activemem_cli.terminal import progress
from activemem_schemas.document import parse_xml
from activemem_schemas.names import M
from activemem_schemas.wire import ObjectIds, Schemas
from activemem_server.storage.files import filling
from activemem_server.storage.parsing import blobs_in, parse_stored
from activemem_server.storage.records import label_key

DOCUMENTS, BLOBS, SCHEMAS, OBJECTS = "documents", "blobs", "schemas", "objects.json"
_FILES_PER_FOLDER = 10_000


@dataclass(frozen=True)
class Exported:
    documents: int
    blobs: int
    missing_blobs: list[str]


class _Written(NamedTuple):
    file: str
    blobs: tuple[str, ...]
    label: str


async def export_memory(memory: Memory, folder: Path, xpath: str | None = None) -> Exported:
    """The lasting documents as they were at one revision. File names keep their order of insertion."""
    if xpath is not None and not xpath.strip():
        raise InputError("the XPath is empty; leave it out to export everything")
    with filling(folder, last=DOCUMENTS) as scratch:
        for name in (DOCUMENTS, BLOBS, SCHEMAS):
            (scratch / name).mkdir()
        written = await _write_documents(memory, scratch / DOCUMENTS, xpath)
        ids = ObjectIds.model_validate_json((await memory.request("GET", "/v1/object-ids")).content).ids
        labels = {label for _, _, label in written.values()}
        exported = ObjectIds(ids={label: id for label, id in ids.items() if label in labels})
        (scratch / OBJECTS).write_text(exported.model_dump_json(indent=2), encoding="utf-8")
        blobs, missing = sorted({sha256 for _, used, _ in written.values() for sha256 in used}), []
        for sha256 in progress(blobs, "Fetching blobs"):
            try:
                (scratch / BLOBS / sha256).write_bytes(await memory.read(sha256))
            except NotFound:
                missing.append(sha256)
        listed = Schemas.model_validate_json((await memory.request("GET", "/v1/schemas")).content).schemas
        for number, (xsd, layer) in enumerate(
            {each.xsd: each.layer for each in listed if not each.built_in}.items(), 1
        ):
            root = parse_xml(xsd)
            root.set(M + "layer", layer)
            (scratch / SCHEMAS / f"{number:03}.xsd").write_bytes(etree.tostring(root, encoding="utf-8"))
    return Exported(len(written), len(blobs) - len(missing), missing)


async def _write_documents(memory: Memory, folder: Path, xpath: str | None) -> dict[str, _Written]:
    """By their ids."""
    written: dict[str, _Written] = {}
    async with memory.subscribe(xpath, snapshot=True) as events:
        number = 0
        while (event := await events.next()).action != "synced":
            if event.id in written:  # it has changed or gone since a snapshot that broke off
                (folder / written.pop(event.id).file).unlink()
            # An adjustment has done its work, and would be carried out again.
            if event.xml and event.revision and not event.gone and event.kind != Adjustment.KIND:
                number += 1
                part = f"{number // _FILES_PER_FOLDER:04}"
                if number == 1 or number % _FILES_PER_FOLDER == 0:
                    (folder / part).mkdir()
                name = f"{part}/{number:08}-{event.id}.xml"
                with open(f"{folder}/{name}", "wb") as file:  # noqa: PTH123 (a Path costs as much as the write)
                    file.write(event.xml.encode())
                root = parse_stored(event.xml)
                written[event.id] = _Written(name, tuple(blobs_in(root)), label_key(root.get("label", "")))
    return written
