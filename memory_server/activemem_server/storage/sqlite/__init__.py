"""The journal in SQLite. No SQL lives outside this package."""
