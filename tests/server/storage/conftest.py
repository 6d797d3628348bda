"""The contract tests know only the protocols, and run on both journals."""

from contextlib import ExitStack

import pytest

from activemem_server.storage.backends import open_journal


@pytest.fixture(scope="session")
def reused_database(postgresql):
    """Creating and deleting one for each test would take longer than the tests."""
    return postgresql.new_database()


@pytest.fixture
def url(postgresql, reused_database):
    """Of an empty database."""
    others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    emptying = f"SELECT pg_terminate_backend(pid, 60000) FROM {others}; DROP SCHEMA IF EXISTS activemem CASCADE"
    postgresql.sql(f"SET client_min_messages = error; {emptying}", reused_database)
    return reused_database


@pytest.fixture(params=["sqlite", "postgresql"])
def journal_url(request):
    """None for the embedded journal."""
    return request.getfixturevalue("url") if request.param == "postgresql" else None


@pytest.fixture
def reopen(journal_url, tmp_path):
    """Closes what was open, and gives the journal and its editor as a server that starts finds them."""
    with ExitStack() as opened:

        def reopen():
            opened.close()
            journal = open_journal(tmp_path, journal_url)
            opened.callback(journal.close)
            opened.callback((editor := journal.editor()).close)
            return journal, editor

        yield reopen
