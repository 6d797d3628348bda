"""The contract tests know only the protocols, and run on both journals."""

from contextlib import ExitStack

import pytest

from activemem_server.storage.backends import open_journal


@pytest.fixture(params=["sqlite", "postgresql"])
def journal_url(request):
    """None for the embedded journal."""
    return request.getfixturevalue("postgresql").new_database() if request.param == "postgresql" else None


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
