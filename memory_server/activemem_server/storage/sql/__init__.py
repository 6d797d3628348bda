"""The journal's logic, in SQL that SQLite and PostgreSQL both run. `database.py` says how that is written."""
