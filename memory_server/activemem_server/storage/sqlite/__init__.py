"""The journal: every lasting document and its recent history, in SQLite. No SQL lives outside this package."""

from activemem_server.storage.sqlite.editor import Current, Editor, Version
from activemem_server.storage.sqlite.reader import Journal

__all__ = ["Current", "Editor", "Journal", "Version"]
