"""What servers that share one journal keep in it about themselves, and how a standby follows it."""
