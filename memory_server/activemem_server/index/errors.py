"""How a query can fail."""

from activemem_schemas.errors import ActiveMemError


class QueryError(ActiveMemError):
    """The query is wrong, or tried something that queries may not do."""


class QueryLimitError(QueryError):
    """The query passed the limit on its time, memory or result."""


class IndexUnavailableError(ActiveMemError):
    """BaseX is starting, rebuilding or down. The same query can be tried again."""
