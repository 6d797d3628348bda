"""Verifies the hashes and references in a memory or a backup, and changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lxml import etree

from activemem_schemas.names import M
from activemem_server.storage.backups import RECEIPT, SNAPSHOT, read_receipt
from activemem_server.storage.blob_stores import store_at
from activemem_server.storage.files import Progress, fault_of, quietly
from activemem_server.storage.location import Location
from activemem_server.storage.parsing import blobs_in, parse_stored
from activemem_server.storage.sql.inspection import Inspection
from activemem_server.storage.sqlite.inspection import inspect
from activemem_server.storage.transfer import fault_in, faults_in


@dataclass(frozen=True)
class IntegrityReport:
    revision: int
    documents: int
    blobs: int
    faults: list[str]
    lost_sources: list[tuple[str, str]]
    """Documents, and a source of each that has since been removed. A removal may do that, so these are no faults."""
    unsummed: int
    """The versions up to this revision were stored without checksums, so damage from before the upgrade may hide."""


def is_backup(data: Path) -> bool:
    return (data / RECEIPT).exists()


def check(
    data: Path, progress: Progress = quietly, *, journal: str | None = None, blobs: str | None = None
) -> IntegrityReport:
    """A backup holds its own journal and blobs."""
    faults, memory = [], Location(data, journal, blobs)
    if is_backup(data) and (fault := fault_of(data / SNAPSHOT, read_receipt(data).snapshot_sha256)):
        faults.append(f"{SNAPSHOT} is {fault}")
    store = store_at(data, None) if is_backup(data) else memory.blob_store()
    inspected = partial(inspect, data / SNAPSHOT, live=False) if is_backup(data) else memory.inspect
    with inspected() as view:
        damage, unsummed = list(view.damage()), view.unsummed
        faults += [*(f"{fault}: restore a backup" for fault in view.faults()), *(each.fault for each in damage)]
        faults += _document_faults(view, {each.revision for each in damage})
        revision, documents, used, lost_sources = view.revision, view.documents, view.blobs(), view.lost_sources()
    if faulty := faults_in(partial(fault_in, store), used, progress, "Hashing blobs"):
        with inspected() as view:  # a running server may have erased them meanwhile
            users = view.blobs()
        faults += [f"the blob {sha256} of {users[sha256]} is {faulty[sha256]}" for sha256 in faulty if sha256 in users]
    return IntegrityReport(revision, documents, len(used), faults, lost_sources, unsummed)


def _document_faults(view: Inspection, reported: set[int | None]) -> Iterator[str]:
    for id, revision, xml, blobs in view.versions():
        if revision in reported:
            continue
        try:
            root = parse_stored(xml or "")
        except etree.XMLSyntaxError:
            yield f"the XML of {id} is {'damaged' if xml else 'missing'}"
            continue
        if (root.get(M + "id"), root.get(M + "revision")) != (id, str(revision)):
            yield f"the XML of {id} has the wrong m:id or m:revision"
        if blobs_in(root) != blobs:
            yield f"the blobs that {id} names are not those that are kept for it"
