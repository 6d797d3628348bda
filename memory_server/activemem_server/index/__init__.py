"""The XQuery index: BaseX, fed from the journal."""

from activemem_server.index.errors import IndexUnavailableError, QueryError, QueryLimitError
from activemem_server.index.index import Index, ensure_jar
from activemem_server.index.vocabulary import too_varied
from activemem_server.settings import IndexSettings

__all__ = [
    "Index",
    "IndexSettings",
    "IndexUnavailableError",
    "QueryError",
    "QueryLimitError",
    "ensure_jar",
    "too_varied",
]
