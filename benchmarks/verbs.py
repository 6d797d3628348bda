"""Times each verb through the command, HTTP and Python, at the usual size and at ten times that.

`python -m benchmarks.verbs [DATA]` needs curl. `--scale=N` takes that one multiple of the usual size instead.
"""

import asyncio
import itertools
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from shutil import copytree, ignore_patterns
from urllib.parse import quote

from activemem import BlockingMemory, Memory
from activemem_cli.system import COMMAND, System, free_port
from activemem_schemas.names import format_time
from benchmarks import objects, questions, search

TAUGHT, DOCUMENTS, CANDIDATES = 3, 10_000, 1_000
"""The usual size."""
AGENTS = ("learning", "recognition", "search")
REPEATS, ENOUGH_S = 5, 1.5
FACES = ("command", "curl", "Python")


class Faces:
    """The ways to ask one memory. `untaught` has a label and a picture for each of them to teach."""

    def __init__(self, system, memory, folder, untaught):
        self.system, self.memory, self.folder = system, memory, folder
        self.photos = [folder / f"{label}.jpg" for label, _ in untaught]
        self.boxes = [",".join(map(str, picture.box)) for _, picture in untaught]
        for path, (_, picture) in zip(self.photos, untaught, strict=True):
            path.write_bytes(picture.data)
        self.numbers = itertools.count(10)

    def run(self, *arguments):
        done = subprocess.run(arguments, env=self.system.environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{arguments[-4:]} failed: {done.stderr}{done.stdout}")

    def command(self, *arguments):
        self.run(*COMMAND, *arguments)

    def curl(self, path, *options):
        profile = self.system.profile
        token = f"Authorization: Bearer {profile.token}"
        self.run("curl", "-sS", "--fail-with-body", "--noproxy", "*", "-H", token, *options, profile.url + path)

    def other(self):
        """One with a history, which no call has used yet."""
        return f"object {next(self.numbers)}"

    def new_folder(self):
        return self.folder / f"copy-{next(self.numbers)}"

    def verbs(self):
        """The calls of each, in the order of `FACES`. Those that change the memory come last."""
        memory, command, curl, other = self.memory, self.command, self.curl, self.other
        photos, boxes, question = self.photos, self.boxes, "what moved on desk 3 since 2024-01-01?"
        as_json = ("-H", "Content-Type: application/json", "-d")
        return {
            "floor: `python -c pass`, `/health`": (
                lambda: self.run(sys.executable, "-c", "pass"),
                lambda: curl("/health"),
                lambda: memory.request("GET", "/health"),
            ),
            "`where`": (
                lambda: command("where", "object 1"),
                lambda: curl("/v1/objects/object%201"),
                lambda: memory.where("object 1"),
            ),
            "peer: its last episode by XQuery": (
                None,
                None,
                lambda: memory.query(questions.PLAIN, label="object 1", moment=format_time(memory.now())),
            ),
            "`episodes`, a type with no match": (
                lambda: command("episodes", "--type", "returned"),
                lambda: curl("/v1/episodes?type=returned"),
                lambda: memory.episodes(type="returned"),
            ),
            "`ask`": (
                lambda: command("ask", question),
                lambda: curl(f"/v1/ask?q={quote(question)}"),
                lambda: memory.ask(question),
            ),
            "`search`, by words": (
                lambda: command("search", "red backpack"),
                lambda: curl("/v1/search?q=red%20backpack"),
                lambda: memory.search("red backpack"),
            ),
            "`recognize`": (
                lambda: command("recognize", photos[0]),
                lambda: curl("/v1/recognize", "--data-binary", f"@{photos[0]}"),
                lambda: memory.recognize(photos[0]),
            ),
            "`export`": (lambda: command("export", self.new_folder()), None, None),
            "`backup`": (lambda: command("backup", self.new_folder(), "--data", self.folder / "memory"), None, None),
            "floor: copying the data folder": (
                lambda: copytree(self.folder / "memory", self.new_folder(), ignore=ignore_patterns("index")),
                None,
                None,
            ),
            "`rename`": (
                lambda: command("rename", (old := other()), f"new {old}"),
                lambda: curl(f"/v1/objects/{quote(old := other())}", "-XPATCH", *as_json, f'{{"label": "new {old}"}}'),
                lambda: memory.rename((old := other()), f"new {old}"),
            ),
            "`forget`": (
                lambda: command("forget", "--yes", other()),
                lambda: curl(f"/v1/objects/{quote(other())}", "-XDELETE"),
                lambda: memory.forget(other()),
            ),
            "`teach`, from one photo": (
                lambda: command("teach", "first", photos[0], "--box", boxes[0]),
                lambda: curl(f"/v1/objects/second/views?box={boxes[1]}", "--data-binary", f"@{photos[1]}"),
                lambda: memory.teach("third", photos[2], box=boxes[2]),
            ),
        }


def median_ms(call, repeats):
    taken = []
    while len(taken) < repeats and sum(taken) < ENOUGH_S:
        started_s = time.perf_counter()
        call()
        taken.append(time.perf_counter() - started_s)
    return 1000 * statistics.median(taken)


async def fill(profile, scale, lessons, seeds):
    async with Memory.connect(profile=profile, patience_s=600) as memory:
        await questions.fill(memory, scale * DOCUMENTS // 3)
        await search.fill(memory, seeds, scale * CANDIDATES)
        for label, picture in lessons[: scale * TAUGHT]:
            await memory.teach(label, picture.data, box=picture.box, wait=False)
        await memory.settled(600)
        await memory.search("mug")  # each loads its networks
        await memory.recognize(lessons[0][1].data, wait_s=600)
        await memory.query("1")


def measure(scale, lessons, seeds):
    with (
        tempfile.TemporaryDirectory() as scratch,
        System(Path(scratch) / "memory", port=free_port(), token=secrets.token_hex(16), agents=AGENTS) as system,
        BlockingMemory.connect(profile=system.profile) as memory,
    ):
        asyncio.run(fill(system.profile, scale, lessons[len(FACES) :], seeds))
        figures = {}
        for name, calls in Faces(system, memory, Path(scratch), lessons[: len(FACES)]).verbs().items():
            is_teaching = name.startswith("`teach")
            figures[name] = []
            for call in calls:
                figures[name].append(call and median_ms(call, 1 if is_teaching else REPEATS))
                if is_teaching:
                    memory.settled()
        return figures


def main():
    data = objects.data_folder()
    scales = [int(each.partition("=")[2]) for each in sys.argv if each.startswith("--scale=")] or [1, 10]
    lessons = [(label, pictures[0]) for label, pictures in objects.dreambooth(data).taught.items()]
    lessons += [
        (label, objects.picture(path)) for label, *angles, path in objects.eth80_photos(data) if angles == [90, 0]
    ]
    rooms = [photo for photo in search.dreambooth(data)[0] if photo.room == 1][:8]
    seeds = [candidate for photo in rooms for candidate in search.candidates_in(photo.image)]
    columns = [measure(scale, lessons, seeds) for scale in scales]
    print("| ms |", " | ".join(f"{face}, {scale}x" for scale in scales for face in FACES), "|")
    print("|---" * (1 + len(FACES) * len(scales)) + "|")
    for name in columns[0]:
        cells = (f"{ms:,.0f}" if ms else "" for column in columns for ms in column[name])
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
