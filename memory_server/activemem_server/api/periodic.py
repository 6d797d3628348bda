"""What the server does at intervals."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from activemem_schemas.problems import Refusal
from activemem_server.api.services import Services

log = logging.getLogger(__name__)

_TICK_S = 0.5
_BOOKMARK_S = 5.0
_REST_PER_WORK = 20
"""A task that took long waits this many times as long, so that a costly policy takes 5% of a core at most."""


async def run_periodic_tasks(services: Services) -> None:
    """Runs until it is cancelled."""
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
    sooner = sooner or asyncio.Event()
    while True:
        sooner.clear()
        started_s = time.monotonic()
        try:
            await task()
        except Refusal as refusal:
            log.debug("A task must wait: %s", refusal)
        except Exception:
            log.exception("A task failed, and will be tried again")
        with suppress(TimeoutError):
            async with asyncio.timeout(max(interval_s, rest * (time.monotonic() - started_s))):
                await sooner.wait()
