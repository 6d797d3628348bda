"""How long other clients wait while costly filters run.

    python -m benchmarks.filters [--subscribers N] [--listings N]

Each case inserts one document, first with no costly filter as the baseline, and then with them. It gives the time to
the acknowledgement, to the event of a subscriber with a cheap filter, and the longest wait for `/health` and for a
small listing during the next two seconds.
"""

import argparse
import asyncio
import tempfile
import time
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from pathlib import Path

import httpx

from activemem import Memory, Profile
from benchmarks.hosted import memory_server

SEARCH = "//a[" + " or ".join(f"contains(.,'q{n}')" for n in range(90)) + "]"
NESTED = "<a>" * 250 + "x" * 3_000_000 + "</a>" * 250
POINTS = "<a>" + '<p x="0"/>' * 10_000 + "</a>"
WATCHED_S = 2


async def seconds(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def longest_wait_s(http: httpx.AsyncClient, path: str) -> float:
    waits, end = [], time.perf_counter() + WATCHED_S
    while time.perf_counter() < end:
        waits.append(await seconds(http.get(path)))
        await asyncio.sleep(0.01)
    return max(waits)


async def measure(profile: Profile, document: str, subscribed: list[str], listed: list[str]) -> list[float]:
    headers = {"Authorization": f"Bearer {profile.token}"}
    async with AsyncExitStack() as stack:
        memory = await stack.enter_async_context(Memory.connect(profile=profile, wait_s=60, patience_s=600))
        http = httpx.AsyncClient(base_url=profile.url, headers=headers, timeout=600, trust_env=False)
        await stack.enter_async_context(http)
        await memory.query("1")
        if listed:
            await memory.insert(document, layer="episodic")
        for xpath in listed:
            stack.callback(asyncio.create_task(http.get("/v1/documents", params={"xpath": xpath})).cancel)
        for xpath in subscribed:
            await stack.enter_async_context(memory.subscribe(xpath))
        cheap = await stack.enter_async_context(memory.subscribe("/a[@m:layer='episodic']"))
        return await asyncio.gather(
            seconds(memory.insert(document, layer="episodic")),
            seconds(cheap.next()),
            longest_wait_s(http, "/health"),
            longest_wait_s(http, "/v1/documents?xpath=/note"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--subscribers", type=int, default=500)
    parser.add_argument("--listings", type=int, default=20)
    options = parser.parse_args()
    many = [f"//p[@x > {n}]" for n in range(options.subscribers)]
    cases = [
        ("3 MB, nested 250 deep", NESTED, [], []),
        ("  a subscriber with 90 terms", NESTED, [SEARCH], []),
        (f"  {options.listings} listings with 90 terms", NESTED, [], [SEARCH] * options.listings),
        ("100 KB of points", POINTS, [], []),
        (f"  {options.subscribers} subscribers to //p[@x > N]", POINTS, many, []),
    ]
    print(f"{'ms':38}{'insert':>9}{'event':>9}{'health':>9}{'listing':>9}")
    for name, *case in cases:
        with tempfile.TemporaryDirectory() as folder, memory_server(Path(folder)) as (profile, _):
            waits_s = asyncio.run(measure(profile, *case))
        print(f"{name:38}" + "".join(f"{1000 * wait_s:9,.0f}" for wait_s in waits_s), flush=True)


if __name__ == "__main__":
    main()
