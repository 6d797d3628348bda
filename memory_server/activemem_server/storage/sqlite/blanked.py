"""The journal's part in blanking: who names a picture, and which blob stands for it afterwards."""

from collections.abc import Iterable, Iterator

from activemem_server.storage.erasure import User
from activemem_server.storage.records import Current, Version, hashed
from activemem_server.storage.sqlite.editor import RowEditor
from activemem_server.storage.sqlite.erasure import condemn_blobs
from activemem_server.storage.sqlite.format import checksum
from activemem_server.storage.sqlite.reader import RowReader


def blobs_since(journal: RowReader, revision: int) -> list[str]:
    query = "SELECT DISTINCT sha256 FROM documents CROSS JOIN blob_uses USING (first_revision) WHERE revision > ?"
    with journal.reading() as database:
        rows = (
            database.execute(query, (revision,))
            if revision
            else database.execute("SELECT DISTINCT sha256 FROM blob_uses")
        )
        return [row[0] for row in rows]


def users_of(journal: RowReader, sha256: str) -> list[User]:
    query = (
        "SELECT d.id, d.label, c.xml FROM blob_uses u CROSS JOIN documents d ON d.first_revision = u.first_revision "
        "CROSS JOIN changes c ON c.revision = d.revision WHERE sha256 = ?"
    )
    with journal.reading() as database:
        return [User(*row) for row in database.execute(query, (sha256,))]


def versions(journal: RowReader, revisions: Iterable[int]) -> Iterator[tuple[str, bool]]:
    query = "SELECT xml, revision IN (SELECT revision FROM documents) FROM changes WHERE revision = ? AND xml NOT NULL"
    with journal.reading() as database:
        for revision in revisions:
            yield from database.execute(query, (revision,)).fetchall()


def stand_ins(journal: RowReader, label: str) -> dict[str, str]:
    with journal.reading() as database:
        return dict(database.execute("SELECT original, sha256 FROM blanked WHERE digest = ?", (hashed(label),)))


def stand_in_for(editor: RowEditor, original: str) -> str | None:
    row = editor.database.execute("SELECT sha256 FROM blanked WHERE original = ?", (original,)).fetchone()
    return row[0] if row else None


def record(editor: RowEditor, label: str, stand_ins: dict[str, str]) -> None:
    editor.begin()
    for original, sha256 in stand_ins.items():
        editor.database.execute("UPDATE blanked SET sha256 = ? WHERE sha256 = ?", (sha256, original))
        editor.database.execute("INSERT OR REPLACE INTO blanked VALUES (?, ?, ?)", (original, sha256, hashed(label)))
    condemn_blobs(editor, stand_ins)


def amend(editor: RowEditor, old: Current, xml: str, blobs: frozenset[str], now: float) -> None:
    run = editor.database.execute
    label, camera, time, expires = run(
        "SELECT label, camera, time, expires FROM documents WHERE id = ?", (old.id,)
    ).fetchone()
    before, summed = run("SELECT xml, checksum FROM changes WHERE revision = ?", (old.revision,)).fetchone()
    sources = tuple(editor.sources(old.revision))
    editor.put(Version(old.id, old.layer, old.kind, label, camera, time, expires, sources, blobs, xml), old, now)
    if summed != checksum(old.id, old.kind, label, before):  # a new checksum must not vouch for old damage
        run("UPDATE changes SET checksum = NULL WHERE revision = ?", (editor.revision,))
