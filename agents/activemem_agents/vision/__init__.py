"""The algorithms that the manual offers to programs. They are written in `activemem_vision`."""
