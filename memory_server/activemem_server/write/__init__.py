"""From a request to a commit: checking, rights, leases and group commit."""
