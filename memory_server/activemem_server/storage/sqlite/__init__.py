"""The journal in SQLite. No SQL lives outside this package."""

from activemem_server.storage.journal import Journal

__all__ = ["Journal"]
