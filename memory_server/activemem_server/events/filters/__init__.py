"""XPath 1.0 filters, for subscriptions, listings and policies."""

from activemem_server.events.filters.candidate import ParsedDocument
from activemem_server.events.filters.filter import Filter
from activemem_server.events.filters.matcher import Matcher

__all__ = ["Filter", "Matcher", "ParsedDocument"]
