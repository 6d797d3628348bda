"""How long `backup`, `check`, `restore` and `move` take, embedded and on PostgreSQL with S3.

    python -m benchmarks.storage --journal postgresql://... --blobs s3://... [--documents N] [--pictures N]

The database and the prefix must be empty; the prefix keeps a marker. The baseline is `cp -r` of the data folder and a
`sync`, which verifies nothing.
"""

import argparse
import asyncio
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from activemem import Memory, Profile
from benchmarks.hosted import memory_server

PICTURE_BYTES = 50_000
BATCH, UPLOADS = 1000, 8


async def fill(profile: Profile, documents: int, pictures: int) -> None:
    noise = random.Random(0)
    async with Memory.connect(profile=profile) as memory:
        images = []
        for start in range(0, pictures, UPLOADS):
            data = [noise.randbytes(PICTURE_BYTES) for _ in range(min(UPLOADS, pictures - start))]
            replies = await asyncio.gather(*(memory.request("POST", "/v1/blobs", content=each) for each in data))
            images += [f"<image m:blob='{reply.json()['sha256']}'/>" for reply in replies]
        for start in range(0, documents, BATCH):
            async with memory.transaction() as transaction:
                for number in range(start, min(documents, start + BATCH)):
                    content = (images[number] if number < pictures else "") + noise.randbytes(150).hex()
                    xml = f"<note xmlns:m='urn:activemem' label='thing {number % 200}'>{content}</note>"
                    transaction.insert(xml, layer="episodic")


def timed(name: str, *command: str | Path) -> None:
    started_s, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    print(f"{name:28}{time.perf_counter() - started_s:6.1f} s, with {cpu_s:.1f} s of its own CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--journal", required=True)
    parser.add_argument("--blobs", required=True)
    parser.add_argument("--documents", type=int, default=10_000)
    parser.add_argument("--pictures", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, backup = Path(scratch, "memory"), Path(scratch, "backup")
        with memory_server(data) as (profile, _):
            asyncio.run(fill(profile, options.documents, options.pictures))
        timed(
            "cp -r, sync", "sh", "-c", 'cp -r "$1/journal.sqlite" "$1/blobs" "$2" && sync -f "$2"', "-", data, scratch
        )
        here = ["--data", str(data)]
        away = [*here, "--journal", options.journal, "--blobs", options.blobs]
        for name, arguments in {
            "backup, embedded": ["backup", str(backup), *here],
            "check, embedded": ["check", *here],
            "restore, embedded": ["restore", str(backup), "--data", f"{data}-restored"],
            "move there": ["move", *here, "--to-journal", options.journal, "--to-blobs", options.blobs],
            "backup, PostgreSQL and S3": ["backup", f"{backup}-2", *away],
            "check, PostgreSQL and S3": ["check", *away],
            "move back": ["move", *away, "--to-journal", "embedded", "--to-blobs", "embedded"],
        }.items():
            timed(name, sys.executable, "-m", "activemem_cli", *arguments)


if __name__ == "__main__":
    main()
