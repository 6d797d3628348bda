"""Follows `m:from` down to the pixels."""

from collections import deque
from datetime import datetime

from lxml import etree

from activemem_schemas.answers import Picture, Provenance, Source
from activemem_schemas.document import parse_xml
from activemem_schemas.names import M
from activemem_server.storage.journal import Journal
from activemem_server.storage.records import Stored

_MOST = 1000


def trace(journal: Journal, start: Stored) -> Provenance:
    answer = Provenance(id=start.id, documents=[])
    waiting, met = deque([start]), {start.id}
    while waiting:
        answer.documents.append(source := _source(waiting.popleft()))
        for id in source.derived_from:
            if id in met:
                continue
            if len(met) >= _MOST:
                answer.truncated = True
                break
            met.add(id)
            if stored := journal.get(id):
                waiting.append(stored)
            else:
                answer.missing.append(id)
    return answer


def _source(stored: Stored) -> Source:
    root = parse_xml(stored.xml)
    return Source(
        id=stored.id,
        kind=stored.kind,
        layer=stored.layer,
        label=root.get("label"),
        time=datetime.fromisoformat(stored.time),
        source=root.get(M + "source", ""),
        derived_from=root.get(M + "from", "").split(),
        blobs=list(dict.fromkeys(blob for node in root.iter(etree.Element) if (blob := node.get(M + "blob")))),
        picture=_picture(root),
    )


def _picture(root: etree._Element) -> Picture | None:
    image = root.find("image")
    if image is None or (sha256 := image.get(M + "blob")) is None:
        return None
    try:
        return Picture.model_validate({"sha256": sha256, "box": root.get("box", "").split()})
    except ValueError:  # it has no box, or a user's own kind means something else by one
        return Picture(sha256=sha256)
