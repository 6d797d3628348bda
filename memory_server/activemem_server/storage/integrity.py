"""Verifies the hashes and references in a data folder or a backup, and changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from activemem_schemas.names import M
from activemem_server.storage import folder
from activemem_server.storage.backups import RECEIPT, SNAPSHOT, read_receipt
from activemem_server.storage.files import Progress, blob_path, fault_of, quietly
from activemem_server.storage.parsing import blobs_in, parse_stored
from activemem_server.storage.sql.inspection import Inspection
from activemem_server.storage.sqlite.inspection import inspect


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


def check(data: Path, progress: Progress = quietly) -> IntegrityReport:
    live = not (data / RECEIPT).exists()
    journal, faults = data / (folder.JOURNAL if live else SNAPSHOT), []
    if not live and (fault := fault_of(journal, read_receipt(data).snapshot_sha256)):
        faults.append(f"{SNAPSHOT} is {fault}")
    with inspect(journal, live=live) as view:
        damage, unsummed = list(view.damage()), view.unsummed
        faults += [*(f"{fault}: restore a backup" for fault in view.faults()), *(each.fault for each in damage)]
        faults += _document_faults(view, {each.revision for each in damage})
        revision, documents, blobs, lost_sources = view.revision, view.documents, view.blobs(), view.lost_sources()
    faulty = {
        sha256: fault
        for sha256 in progress(blobs, "Hashing blobs")
        if (fault := fault_of(blob_path(data, sha256), sha256))
    }
    if faulty:
        with inspect(journal, live=live) as view:  # a running server may have erased them meanwhile
            users = view.blobs()
        faults += [f"the blob {sha256} of {users[sha256]} is {faulty[sha256]}" for sha256 in faulty if sha256 in users]
    return IntegrityReport(revision, documents, len(blobs), faults, lost_sources, unsummed)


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
