"""What the server does at intervals."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from activemem_schemas.problems import Refusal
from activemem_server.api.mdns import announce
from activemem_server.api.services import Services
from activemem_server.storage.backends import STORAGE_ERRORS

log = logging.getLogger(__name__)

_TICK_S = 0.5
_BOOKMARK_S = 5.0
_REST_PER_WORK = 20
"""A task that took long waits this many times as long, so that a costly policy takes 5% of a core at most."""


@asynccontextmanager
async def background_work(services: Services) -> AsyncIterator[None]:
    """Only the active server does it, so it alone is announced over mDNS."""
    tasks = [asyncio.create_task(_run_periodic_tasks(services)), asyncio.create_task(announce(services.settings))]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _run_periodic_tasks(services: Services) -> None:
    forgetter, sweep_s = services.forgetter, services.settings.retention.sweep_s

    async def expire_fleeting() -> None:
        services.fleeting.expire(awaited=services.agents.busy)

    async def send_bookmarks() -> None:
        for subscription in services.hub.subscriptions:
            subscription.bookmark()

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_repeat(expire_fleeting, _TICK_S))
        tasks.create_task(_repeat(send_bookmarks, _BOOKMARK_S))
        tasks.create_task(_repeat(forgetter.expire, _TICK_S))
        tasks.create_task(_repeat(forgetter.trim, sweep_s))
        tasks.create_task(_repeat(forgetter.collect_blobs, sweep_s))
        tasks.create_task(_repeat(forgetter.apply_policies, sweep_s, services.policy_stored, _REST_PER_WORK))
        tasks.create_task(_repeat(services.eraser.finish, sweep_s))
        tasks.create_task(_repeat(services.eraser.watch, _TICK_S))
        tasks.create_task(_repeat(services.candidates.catch_up, _TICK_S))


async def _repeat(
    task: Callable[[], Awaitable[object]], interval_s: float, sooner: asyncio.Event | None = None, rest: float = 0
) -> None:
    sooner, is_failing = sooner or asyncio.Event(), False
    while True:
        sooner.clear()
        started_s = time.monotonic()
        try:
            await task()
            is_failing = False
        except Refusal as refusal:
            log.debug("A task must wait: %s", refusal)
        except STORAGE_ERRORS as error:
            log.log(logging.DEBUG if is_failing else logging.WARNING, "A task must wait for the storage: %s", error)
            is_failing = True
        except Exception:
            log.exception("A task failed, and will be tried again")
        with suppress(TimeoutError):
            async with asyncio.timeout(max(interval_s, rest * (time.monotonic() - started_s))):
                await sooner.wait()
