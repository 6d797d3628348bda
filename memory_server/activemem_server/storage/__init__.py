"""The journal, the blobs and the fleeting buffer, and backups of them."""
