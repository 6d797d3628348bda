"""Publishes webcams, streams, videos and recordings. `activemem camera` runs it, one process for each source."""
