"""Questions about objects. The present comes from the journal, and the past from XQuery over the episodes."""
