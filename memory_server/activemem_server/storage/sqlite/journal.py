"""Puts the journal's parts together. What each call promises is in the protocols of `storage/journal.py`."""

from io import FileIO
from pathlib import Path
from typing import Literal

from activemem_server.storage.sqlite import blanked, erasure, labels, traces, trimming
from activemem_server.storage.sqlite.editor import RowEditor
from activemem_server.storage.sqlite.feed import IndexFeed
from activemem_server.storage.sqlite.reader import RowReader
from activemem_server.storage.sqlite.wiping import Wipe


class SqliteEditor(RowEditor):
    def __init__(self, path: Path, file: FileIO) -> None:
        super().__init__(path)
        self._file = file
        self._wipe = Wipe(file)

    def wipe(self) -> Literal["done", "more", "blocked"]:
        if not self._wipe.step(self):
            return "blocked"
        return "done" if self._wipe.done else "more"

    def end_wipe(self) -> None:
        self._wipe = Wipe(self._file)
        self.reconnect()

    record_stand_ins = blanked.record
    stand_in_for = blanked.stand_in_for
    amend = blanked.amend
    begin_erasure = erasure.begin
    is_being_erased = erasure.is_under_way
    erase = erasure.erase
    end_erasure = erasure.end
    destroy_blobs = erasure.destroy_blobs
    mark_scrubbed = erasure.mark_scrubbed
    is_object = labels.is_object
    is_label_used = labels.is_used
    example = labels.example
    successor = labels.successor
    release_label = labels.release
    move_label = labels.move
    relabel = labels.relabel
    adopt_ids = labels.adopt_ids
    trim_history = trimming.trim_history
    trim_receipts = trimming.trim_receipts


class SqliteJournal(RowReader):
    def __init__(self, path: Path) -> None:
        labels.upgrade(path)
        super().__init__(path)

    def editor(self) -> SqliteEditor:
        return SqliteEditor(self.path, self.file)

    def feed(self) -> IndexFeed:
        return IndexFeed(self)

    def size(self) -> int:
        return self.path.stat().st_size

    version_texts = blanked.versions
    blobs_since = blanked.blobs_since
    users_of = blanked.users_of
    stand_ins = blanked.stand_ins
    erasures_under_way = erasure.under_way
    needs_scrubbing = erasure.needs_scrubbing
    successors = labels.successors
    has_traces = traces.exists
    find_traces = traces.find
    find_more_traces = traces.find_more
