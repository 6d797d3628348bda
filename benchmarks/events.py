"""Insert-to-notify latency and pipelined inserts, beside Redis Streams, NATS JetStream and BaseX alone.

    python -m benchmarks.events [--samples N] [--inserts N] [--subscriptions N] [--folder DIR] [--journal URL]

Each system is a process on loopback, used through its asyncio client with the same 0.5 KB document. The latency
samples are taken in alternating rounds, so that all systems meet the same noise. A peer that is not installed
(`redis-server`, `nats-server`) is left out. `--journal` names an empty PostgreSQL database for a second server, whose
row does not count PostgreSQL's own CPU.

A burst's rate is up to its last acknowledgement. The sustained rate is up to the moment when a query sees all of it.
"""

import argparse
import asyncio
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import nats
import psutil
import redis.asyncio
from websockets.asyncio.client import connect

from activemem import Memory, Profile
from activemem_cli.system import free_port
from activemem_server.index import IndexSettings, ensure_jar
from activemem_server.index.jvm import Jvm
from benchmarks.hosted import cpu_s, listening, memory_server

DOCUMENT = '<reading sensor="desk" value="0.25">' + '<sample x="0.125" y="0.250" z="0.375"/>' * 12 + "</reading>"
WINDOW = 256
ROUNDS = 10


@dataclass
class System:
    name: str
    process: psutil.Process
    insert: Callable[[], Awaitable[object]]
    notified: Callable[[], Awaitable[object]] | None
    insert_many: Callable[[int], Awaitable[object]]
    catch_up: Callable[[], Awaitable[object]] | None = None
    latencies_ms: list[float] = field(default_factory=list)


def in_window(insert: Callable[[], Awaitable[object]], window: int = WINDOW) -> Callable[[int], Awaitable[object]]:
    async def insert_many(count: int) -> None:
        remaining = iter(range(count))

        async def lane() -> None:
            for _ in remaining:
                await insert()

        await asyncio.gather(*(lane() for _ in range(window)))

    return insert_many


async def start_memory(
    stack: AsyncExitStack, name: str, data: Path, journal: str | None = None
) -> tuple[System, Profile]:
    profile, process = stack.enter_context(memory_server(data, journal))
    memory, listener = [await stack.enter_async_context(Memory.connect(profile=profile, wait_s=60)) for _ in "ab"]
    await memory.query("1")
    if (await memory.status()).revision:
        sys.exit("the database that --journal names holds a memory already; give an empty one")
    events = await stack.enter_async_context(listener.subscribe("/reading[@sensor='desk']"))

    def insert() -> Awaitable[object]:
        return memory.insert(DOCUMENT, layer="episodic")

    async def insert_many(count: int) -> None:
        await events.__aexit__()
        await in_window(insert)(count)

    return System(name, process, insert, events.next, insert_many, lambda: memory.query("1")), profile


async def start_redis(stack: AsyncExitStack, folder: Path) -> System:
    port = free_port()
    options = ["--bind", "127.0.0.1", "--appendonly", "yes", "--appendfsync", "always", "--save", ""]
    process = stack.enter_context(
        listening(["redis-server", "--port", str(port), "--dir", str(folder), *options], port)
    )
    writer, reader = [
        await stack.enter_async_context(redis.asyncio.Redis(host="127.0.0.1", port=port)) for _ in range(2)
    ]
    last = b"0"

    async def notified() -> None:
        nonlocal last
        reply = await reader.xread({"readings": last}, block=0)
        last = (reply[b"readings"][0] if isinstance(reply, dict) else reply[0][1])[-1][0]

    async def insert_many(count: int) -> None:
        for start in range(0, count, WINDOW):
            pipeline = writer.pipeline(transaction=False)
            for _ in range(min(WINDOW, count - start)):
                pipeline.xadd("readings", {"xml": DOCUMENT})
            await pipeline.execute()

    return System("Redis Streams", process, lambda: writer.xadd("readings", {"xml": DOCUMENT}), notified, insert_many)


async def start_nats(stack: AsyncExitStack, folder: Path) -> System:
    version = re.findall(r"\d+", subprocess.check_output(["nats-server", "-v"], text=True))
    syncs, port = tuple(map(int, version[:2])) >= (2, 10), free_port()  # earlier builds cannot sync each write
    sync = "sync_interval: always" if syncs else ""
    (config := folder / "nats.conf").write_text(
        f'listen: "127.0.0.1:{port}"\njetstream {{store_dir: "{folder}"\n{sync}}}'
    )
    process = stack.enter_context(listening(["nats-server", "-c", str(config)], port))
    writer, reader = [await nats.connect(f"nats://127.0.0.1:{port}") for _ in range(2)]
    stack.push_async_callback(writer.close)
    stream = writer.jetstream()
    await stream.add_stream(name="readings", subjects=["readings"])
    subscription = await reader.jetstream().subscribe("readings", ordered_consumer=True)

    def insert() -> Awaitable[object]:
        return stream.publish("readings", DOCUMENT.encode(), timeout=60)

    async def insert_many(count: int) -> None:
        await subscription.unsubscribe()
        await reader.close()
        await in_window(insert)(count)

    name = f"NATS JetStream {'.'.join(version[:2])}" + ("" if syncs else " (no sync)")
    return System(name, process, insert, lambda: subscription.next_msg(60), insert_many)


async def start_basex(stack: AsyncExitStack, folder: Path) -> System:
    before = set(psutil.Process().children())
    jvm = Jvm(await ensure_jar(), folder / "basex", IndexSettings())
    stack.push_async_callback(jvm.stop)
    await jvm.start()
    session = await jvm.connect("admin")
    await session.command("CREATE DB readings")

    def insert() -> Awaitable[object]:
        return session.command(f"ADD TO {time.time_ns()} {DOCUMENT}")

    (process,) = set(psutil.Process().children()) - before
    return System("BaseX alone (no sync, no events)", process, insert, None, in_window(insert, window=1))


async def sample(system: System, count: int) -> list[float]:
    """Milliseconds from calling insert to the subscriber having the event; without one, to the acknowledgement."""

    async def moment_of(work: Awaitable[object]) -> float:
        await work
        return time.perf_counter()

    latencies = []
    for _ in range(count):
        arrival = asyncio.create_task(moment_of(system.notified())) if system.notified else None
        await asyncio.sleep(0.001)  # the subscriber is waiting by now
        started = time.perf_counter()
        acknowledged = await moment_of(system.insert())
        latencies.append(1000 * ((await arrival if arrival else acknowledged) - started))
    return latencies


async def with_idle_subscriptions(system: System, profile: Profile, count: int, samples: int) -> list[float]:
    headers = {"Authorization": f"Bearer {profile.token}"}
    async with AsyncExitStack() as stack:
        for n in range(count):
            url = f"ws{profile.url.removeprefix('http')}/v1/events?xpath=/other{n}[@value>0]"
            websocket = connect(url, additional_headers=headers, proxy=None, ping_interval=None, max_queue=None)
            await (await stack.enter_async_context(websocket)).recv()
        return await sample(system, samples)


async def pipelined(system: System, count: int) -> str:
    """Its columns of the table."""
    started, server_s, client_s = time.perf_counter(), cpu_s(system.process), time.process_time()
    await system.insert_many(count)
    burst_s, client_s = time.perf_counter() - started, time.process_time() - client_s
    if system.catch_up:
        await system.catch_up()
    whole_s, server_s = time.perf_counter() - started, cpu_s(system.process) - server_s
    return (
        f"{count / burst_s:18,.0f}{count / whole_s:11,.0f}{1e6 * server_s / count:23.0f}{1e6 * client_s / count:8.0f}"
    )


async def compare(folder: Path, samples: int, inserts: int, subscriptions: int, journal: str | None) -> None:
    async with AsyncExitStack() as stack:
        ours, profile = await start_memory(stack, "activemem", folder / "memory")
        systems = [ours]
        if journal:
            systems.append((await start_memory(stack, "activemem on PostgreSQL", folder / "second", journal))[0])
        for program, start in (("redis-server", start_redis), ("nats-server", start_nats)):
            if shutil.which(program):
                systems.append(await start(stack, folder))
        systems.append(await start_basex(stack, folder))

        for turn in range(1 + ROUNDS):  # the first warms up
            for system in systems:
                measured = await sample(system, samples // ROUNDS)
                system.latencies_ms += measured if turn else []
        alone = statistics.median(await sample(ours, samples))
        crowded = statistics.median(await with_idle_subscriptions(ours, profile, subscriptions, samples))

        print(f"{'':34}{'p50 ms':>8}{'p99 ms':>8}{'inserts/s: burst':>18}{'sustained':>11}", end="")
        print(f"{'CPU us/insert: server':>23}{'client':>8}")
        for system in systems:
            p50, p99 = statistics.median(system.latencies_ms), statistics.quantiles(system.latencies_ms, n=100)[-1]
            rates = await pipelined(system, inserts if system.notified else inserts // 10)
            print(f"{system.name:34}{p50:8.2f}{p99:8.2f}{rates}")
        print(f"\nWith {subscriptions:,} subscriptions to other kinds p50 is {crowded:.2f} ms; without, {alone:.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--inserts", type=int, default=100_000)
    parser.add_argument("--subscriptions", type=int, default=1000)
    parser.add_argument("--folder", type=Path, default=Path(), help="on the disk to measure; /tmp is often RAM")
    parser.add_argument("--journal", metavar="URL", help="of an empty PostgreSQL database, for one more row")
    options = parser.parse_args()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, options.subscriptions + 200), hard))
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        sizes = options.samples, options.inserts, options.subscriptions
        asyncio.run(compare(Path(folder).resolve(), *sizes, options.journal))


if __name__ == "__main__":
    main()
