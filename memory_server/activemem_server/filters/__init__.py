"""XPath 1.0 filters, for subscriptions, listings and policies."""

from activemem_server.filters.filter import Filter

__all__ = ["Filter"]
