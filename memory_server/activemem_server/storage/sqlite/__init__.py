"""The embedded journal: its tables, its connections and the wiping of its file."""
