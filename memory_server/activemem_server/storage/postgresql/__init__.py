"""The journal that several servers share: its tables, its connections and its lock. It needs asyncpg."""
