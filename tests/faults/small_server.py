"""`activemem serve`, with limits that a short test crosses, and a clock that SIGUSR1 sets back an hour."""

import datetime
import os
import signal
import sys
import time
from dataclasses import replace

from activemem_cli.main import main
from activemem_server import run
from activemem_server.index import IndexSettings
from activemem_server.settings import Limits, Retention

SEGMENT_DOCUMENTS = 16
_serve, _time, _offset_s = run.serve, time.time, 0


class _Datetime(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.datetime.fromtimestamp(time.time(), tz)


def _step_back(*_):
    global _offset_s
    _offset_s += 3600


def _serve_small(settings, *callbacks):
    history = int(os.environ.get("HISTORY_CHANGES", 10**9))
    small = replace(
        settings,
        limits=Limits(queue_bytes=4000),
        retention=Retention(history_changes=history, fleeting_s=120, sweep_s=0.3),
        index=IndexSettings(
            segment_documents=SEGMENT_DOCUMENTS,
            max_lag=60,
            update_timeout_s=15,
            idle_checkpoint_s=0.2,
            busy_checkpoint_s=0.7,
        ),
        lease_s=1.5,
    )
    _serve(small, *callbacks)


if __name__ == "__main__":
    run.serve = _serve_small
    time.time = lambda: _time() - _offset_s
    for name, module in list(sys.modules.items()):
        if name.startswith("activemem_server") and getattr(module, "datetime", None) is datetime.datetime:
            module.datetime = _Datetime
    signal.signal(signal.SIGUSR1, _step_back)
    main()
