"""XPath 1.0 filters, for subscriptions, listings and policies."""

from activemem_server.filters.candidate import Candidate
from activemem_server.filters.filter import Filter
from activemem_server.filters.matcher import Matcher

__all__ = ["Candidate", "Filter", "Matcher"]
