"""Other devices: the certificate that they pin, their invitations and tokens, and how they find the server."""
