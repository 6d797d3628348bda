"""The contract tests know only the protocols. Another implementation joins them with a line in `BACKENDS`."""

from contextlib import ExitStack

import pytest

from activemem_server.storage.backends import open_journal
from activemem_server.storage.blob_stores import store_at

BACKENDS = {"sqlite-and-folder": lambda data: (open_journal(data, None), store_at(data, None))}


@pytest.fixture(params=BACKENDS)
def reopen(request, tmp_path):
    """Closes what was open, and gives the journal, its editor and the blobs as a server that starts finds them."""
    with ExitStack() as opened:

        def reopen():
            opened.close()
            journal, blobs = BACKENDS[request.param](tmp_path)
            opened.callback(journal.close)
            opened.callback((editor := journal.editor()).close)
            return journal, editor, blobs

        yield reopen
