"""What server and clients agree on: the kinds of document and the wire messages."""
