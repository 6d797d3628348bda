"""The `activemem` command."""
