"""Reads all sources but bags: cameras, videos and folders, with the tables that go with them."""
