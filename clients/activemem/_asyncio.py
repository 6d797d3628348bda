"""What asyncio gained in Python 3.11, for 3.10 too. `timeout` raises the built-in `TimeoutError` on both."""

import asyncio
import sys

if sys.version_info >= (3, 11):
    from asyncio import TaskGroup, timeout  # noqa: TID251
    from builtins import BaseExceptionGroup
else:
    from exceptiongroup import BaseExceptionGroup
    from taskgroup import TaskGroup, timeout

__all__ = ["BaseExceptionGroup", "TaskGroup", "is_cancelling", "timeout"]


def is_cancelling() -> bool:
    """Whether this task was cancelled, rather than one that it waited for. Only inside a `TaskGroup`."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
