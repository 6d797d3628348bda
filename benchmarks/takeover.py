"""How long a client goes without its memory when the active server is stopped, killed or frozen.

python -m benchmarks.takeover postgresql://.../EMPTY_DATABASE [--documents 100000] [--rounds 3]
"""

import argparse
import asyncio
import os
import secrets
import signal
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

from activemem import Memory, Profile
from activemem_cli.system import free_port
from benchmarks.hosted import listening, memory_command
from benchmarks.scale import fill

FAULTS = {"stopped": signal.SIGTERM, "killed": signal.SIGKILL, "frozen": signal.SIGSTOP}
STANDING_BY = {"activemem_active 0.0", "activemem_index_ready 1.0", "activemem_index_lag 0.0"}


async def until_standing_by(url, token):
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60) as http:
        while not STANDING_BY.issubset((await http.get(f"{url}/metrics")).text.splitlines()):
            await asyncio.sleep(0.25)


async def measure(folder, journal, documents, rounds):
    token, ports = secrets.token_hex(16), {f"http://127.0.0.1:{port}": port for port in (free_port(), free_port())}
    env = {"ACTIVEMEM_BLOBS": str(folder / "blobs")} | dict(os.environ)
    env |= {"ACTIVEMEM_TOKEN": token, "ACTIVEMEM_JOURNAL": journal}
    with ExitStack() as stack:

        def start(url):
            port = ports[url]
            return stack.enter_context(listening(memory_command(folder / str(port), port), port, env))

        processes = {url: start(url) for url in ports}
        async with Memory.connect(profile=Profile(url=",".join(ports), token=token), wait_s=60) as memory:
            await fill(memory, 0, documents)
            print(f"{documents:,} documents. Seconds until a client's first write / XQuery: median (longest)")
            for name, fault in FAULTS.items():
                writes_s, queries_s = [], []
                for _ in range(rounds):
                    active = memory.url
                    await until_standing_by(next(url for url in ports if url != active), token)
                    started_s = time.perf_counter()
                    processes[active].send_signal(fault)
                    while memory.url == active:  # one that is stopping may still answer a few
                        written = await memory.insert("<note/>", layer="episodic")
                    writes_s.append(time.perf_counter() - started_s)
                    assert await memory.query("$memory/note[@m:id = $id]", id=written.id)
                    queries_s.append(time.perf_counter() - started_s)
                    if fault == signal.SIGSTOP:
                        processes[active].resume()
                    else:
                        await asyncio.to_thread(processes[active].wait)
                        processes[active] = await asyncio.to_thread(start, active)
                figures = (f"{statistics.median(each):.1f} ({max(each):.1f})" for each in (writes_s, queries_s))
                print(f"{name:8}", " / ".join(figures), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("journal")
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder), given.journal, given.documents, given.rounds))


if __name__ == "__main__":
    main()
