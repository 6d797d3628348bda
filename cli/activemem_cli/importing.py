"""Reads plain files into a memory, through its API. Running it again adds only what is still missing."""

import hashlib
import math
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import orjson
from lxml import etree
from pydantic import ValidationError

from activemem import InputError, Memory, Refused, Unauthorized, new_id
from activemem_cli.exporting import BLOBS, DOCUMENTS, OBJECTS, SCHEMAS
from activemem_cli.terminal import progress
from activemem_schemas.errors import ActiveMemError
from activemem_schemas.names import M
from activemem_schemas.wire import ObjectIds, Schemas
from activemem_server.settings import Limits
from activemem_server.storage.files import fault_of
from activemem_server.storage.parsing import parse, parse_stored
from activemem_server.write.catalogue import Schema
from activemem_server.write.drafts import Draft

_NOT_CONTENT = [M + name for name in ("id", "revision", "stored", "source", "creator", "moved-from", "from", "time")]
_BATCH_DOCUMENTS, _BATCH_CHARACTERS = 500, 1 << 20
_CHOOSE = "nothing was imported. Choose with --conflicts keep or --conflicts replace"

Conflicts = Literal["refuse", "keep", "replace"]


class _Summary(NamedTuple):
    """Enough of a document to tell whether another is the same."""

    digest: bytes
    time: str | None
    sources: tuple[str, ...]

    @classmethod
    def of(cls, root: etree._Element) -> "_Summary":
        """Takes the metadata off `root`."""
        time, sources = root.get(M + "time"), tuple(root.get(M + "from", "").split())
        for name in _NOT_CONTENT:
            root.attrib.pop(name, "")
        attributes = repr(sorted(root.items())).encode()
        root.attrib.clear()
        return cls(hashlib.sha256(attributes + etree.tostring(root.getroottree())).digest(), time, sources)


class _File(NamedTuple):
    path: Path
    id: str
    kind: str
    summary: _Summary
    blobs: tuple[str, ...]
    expires_s: float


@dataclass(frozen=True)
class Imported:
    written: int
    present: int
    expired: int
    """Their time to live has run out since the export."""
    dropped_sources: int
    """References in `m:from` to documents that are in neither the files nor the memory."""
    skipped_policies: list[Path]
    """They would have forgotten documents that the memory had before."""


async def import_files(memory: Memory, folder: Path, conflicts: Conflicts) -> Imported:
    await _send(memory, [])  # without the right, it ends here
    found, now_s = _read_files(folder), memory.now().timestamp()
    files = {id: file for id, file in found.items() if file.expires_s > now_s}
    stored = {each.id: _Summary.of(parse_stored(each.xml)) async for each in memory.find_xml(fleeting=False)}
    differing = {id for id, file in files.items() if id in stored and not _same(file.summary, stored[id])}
    if differing and conflicts == "refuse":
        raise InputError(
            f"{len(differing)} of these documents, such as {files[min(differing)].path}, are in the memory with other "
            f"contents; {_CHOOSE}"
        )
    known = files.keys() | stored.keys()

    def is_needed(file: _File) -> bool:
        if file.id in differing:
            return conflicts == "replace"
        return file.id not in stored or bool(known.intersection(file.summary.sources) - set(stored[file.id].sources))

    needed = [file for file in files.values() if is_needed(file)]
    present, schemas = len(files) - len(needed), await _needed_schemas(memory, folder, conflicts)
    documents, policies = ([file for file in needed if (file.kind == "policy") == wanted] for wanted in (False, True))
    policies, skipped = ([], policies) if stored.keys() - files.keys() else (policies, [])
    for sha256 in progress({sha256 for file in needed for sha256 in file.blobs}, "Hashing blobs"):
        if fault := fault_of(folder / BLOBS / sha256, sha256):
            user = next(file.path for file in needed if sha256 in file.blobs)
            raise InputError(f"{folder / BLOBS / sha256}, which {user} names, is {fault}; nothing was imported")
    await memory.request("PUT", "/v1/object-ids", json=_object_ids(folder / OBJECTS).model_dump())
    for path in schemas:
        try:
            await memory.request(
                "PUT", "/v1/schemas", content=path.read_bytes(), headers={"Content-Type": "application/xml"}
            )
        except Refused as error:
            raise InputError(f"{path}: {error}") from None

    # Policies come last: they would forget documents whose dependants are yet to come.
    writer = _Writer(memory, folder, set(stored), known)
    await writer.write(progress(documents, "Importing"))
    await writer.write(policies)
    dropped = sum(source not in known for file in needed for source in file.summary.sources)
    written, expired = len(documents) + len(policies), len(found) - len(files)
    return Imported(written, present, expired, dropped, [file.path for file in skipped])


def _object_ids(path: Path) -> ObjectIds:
    """Without the file, the objects get new ids."""
    try:
        return ObjectIds.model_validate_json(path.read_bytes()) if path.exists() else ObjectIds(ids={})
    except ValidationError as error:
        raise InputError(f"{path}: {error.errors()[0]['msg']}; nothing was imported") from None


async def _send(memory: Memory, operations: list[dict[str, Any]]) -> None:
    body, headers = orjson.dumps({"operations": operations, "key": new_id()}), {"Content-Type": "application/json"}
    await memory.request("POST", "/v1/transactions", params={"imported": True}, content=body, headers=headers)


async def _needed_schemas(memory: Memory, folder: Path, conflicts: Conflicts) -> list[Path]:
    listed = Schemas.model_validate_json((await memory.request("GET", "/v1/schemas")).content).schemas
    registered = {each.kind: (each.layer, _canonical(each.xsd)) for each in listed}
    needed = []
    for path in _visible((folder / SCHEMAS).glob("*.xsd")):
        try:
            schema = Schema.compile(parse(path.read_bytes(), Limits().document_bytes))
        except ActiveMemError as error:
            raise InputError(f"{path}: {error}") from None
        own = schema.layer, _canonical(schema.xsd)
        differing = [kind for kind in schema.kinds if registered.get(kind, own) != own]
        if differing and conflicts == "refuse":
            raise InputError(f"the memory has another schema for {differing[0]} than {path}; {_CHOOSE}")
        is_new = not differing and not registered.keys() >= set(schema.kinds)
        if is_new or (differing and conflicts == "replace"):
            needed.append(path)
    return needed


def _canonical(xsd: str) -> str:
    """Without the layer, which an export adds."""
    root = parse_stored(xsd)
    root.attrib.pop(M + "layer", "")
    return str(etree.canonicalize(etree.tostring(root, encoding="unicode"), strip_text=True))


def _same(file: _Summary, stored: _Summary) -> bool:
    return file.digest == stored.digest and file.time in (None, stored.time)


def _visible(paths: Iterable[Path]) -> list[Path]:
    """Without the hidden companions that macOS puts beside files."""
    return sorted(path for path in paths if not path.name.startswith("."))


def _draft(path: Path) -> Draft:
    try:
        return Draft(path.read_bytes(), None, {}, Limits().request_bytes, imported=True)
    except ActiveMemError as error:
        raise InputError(f"{path}: {error}") from None


def _read_files(folder: Path) -> dict[str, _File]:
    if not (folder / DOCUMENTS).is_dir():
        raise InputError(
            f"{folder} is not an export: it has no folder {DOCUMENTS}. For a backup, use `activemem restore`"
        )
    files: dict[str, _File] = {}
    for path in progress(_visible((folder / DOCUMENTS).rglob("*.[xX][mM][lL]")), "Reading"):
        draft = _draft(path)
        if not draft.id or not draft.layer:
            raise InputError(f"{path} has no m:id or no m:layer; store such a document with `activemem put`")
        if draft.id in files:
            raise InputError(f"{path} and {files[draft.id].path} have the same m:id; nothing was imported")
        summary = _Summary.of(draft.root)._replace(time=draft.time)
        expires_s = draft.origin.stored_s + draft.ttl_s if draft.origin and draft.ttl_s else math.inf
        files[draft.id] = _File(path, draft.id, draft.kind, summary, tuple(draft.blobs), expires_s)
    return files


class _Upload:
    """A file as a request's body, which a retry can read again."""

    def __init__(self, path: Path) -> None:
        self._path = path

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._path.open("rb") as file:
            while chunk := file.read(1 << 20):
                yield chunk


class _Writer:
    def __init__(self, memory: Memory, folder: Path, present: set[str], known: set[str]) -> None:
        self._memory, self._folder, self._present, self._known = memory, folder, present, known
        self._uploaded: set[str] = set()

    async def write(self, files: Iterable[_File]) -> None:
        batch, size = list[tuple[_File, dict[str, Any]]](), 0
        for file in files:
            for sha256 in set(file.blobs) - self._uploaded:
                await self._memory.request("POST", "/v1/blobs", content=_Upload(self._folder / BLOBS / sha256))
                self._uploaded.add(sha256)
            action = "replace" if file.id in self._present else "insert"
            root = parse(file.path.read_bytes(), Limits().request_bytes)  # a draft's root has lost its origin
            if sources := [source for source in file.summary.sources if source in self._known]:
                root.set(M + "from", " ".join(sources))
            else:
                root.attrib.pop(M + "from", "")
            xml = etree.tostring(root.getroottree(), encoding="unicode")
            batch.append((file, {"action": action, "id": file.id, "xml": xml}))
            if len(batch) == _BATCH_DOCUMENTS or (size := size + len(xml)) > _BATCH_CHARACTERS:
                await self._commit(batch)
                batch, size = [], 0
        await self._commit(batch)

    async def _commit(self, batch: list[tuple[_File, dict[str, Any]]]) -> None:
        try:
            if batch:
                await _send(self._memory, [operation for _, operation in batch])
        except Unauthorized:
            raise
        except Refused as error:
            if len(batch) == 1:
                raise InputError(f"{batch[0][0].path}: {error}. Mend that, and import again to go on") from None
            await self._commit(batch[: len(batch) // 2])  # to find the file at fault
            await self._commit(batch[len(batch) // 2 :])
