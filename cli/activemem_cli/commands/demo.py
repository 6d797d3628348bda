import secrets
import signal
import sys
import tempfile
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from activemem import BlockingMemory, InputError
from activemem_cli.sign_in import offer_console
from activemem_cli.system import System, free_port
from activemem_cli.terminal import note, progress

app = typer.Typer()


@app.command()
def demo(
    keep: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the demo's recording and memory in this new folder.")
    ] = None,
    lan_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="Listen on this port of the network, over TLS, as a container must."),
    ] = None,
) -> None:
    """Watch the whole system at work on a rendered desk. It uses a memory of its own, and leaves yours alone."""
    from activemem_cli import builtin_agents
    from activemem_cli.demo import questions, show, story

    if keep and keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        raise InputError(f"{keep} is already there; give --keep a new or empty folder")
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    attended = sys.stdin.isatty() and sys.stdout.isatty()
    with ExitStack() as stack:
        folder = keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="activemem-demo-")))
        agents = builtin_agents.choose()
        note(f"Starting a private memory, and the agents: {', '.join(agents)}.")
        port, options = (lan_port, ["--lan"]) if lan_port else (free_port(), [])
        system = System(
            folder / "memory", port=port, token=secrets.token_hex(32), agents=agents, server_options=options
        )
        stack.enter_context(system)
        memory = stack.enter_context(BlockingMemory.connect(profile=system.profile))
        note(f"Teaching, from four photographs each: {', '.join(story.TAUGHT)}.")
        note("A first run downloads three networks (1.5 GB).")
        show.teach(memory, wait=False)
        note(f"Rendering {story.DURATION_S} s of a desk, as a stereo recording with no poses.")
        note("The two lenses give it metres, and the printed board its origin.")
        for _ in progress(story.film(folder / "desk"), "Rendering", story.FPS * story.DURATION_S):
            pass
        show.teach(memory, wait=True)
        memory.settled(show.PATIENCE_S)
        if attended:
            offer_console(memory)
        note("Playing the recording to the agents.")
        start = show.play(memory, folder / "desk")
        for label, place in story.PLACES.items():
            questions.demonstrate(["place", "name", label, place], system.environment, needed=False)
        earlier = (start + timedelta(seconds=story.BEFORE_THE_MOVE_S)).astimezone().isoformat()
        for question in (["where", "mug"], ["where", "mug", "--at", earlier], ["where", "can"], ["episodes"]):
            questions.demonstrate(question, system.environment)
        note(f"\nNobody taught the {story.UNTAUGHT}, but the camera saw it.")
        questions.demonstrate(["search", story.UNTAUGHT], system.environment, needed=False)
        for place, scene in story.SCENES.items():
            questions.demonstrate(["context", "label", scene, "--place", place], system.environment, needed=False)
        memory.settled(show.PATIENCE_S)
        questions.demonstrate(["context", "usual", "puzzle"], system.environment, needed=False)
        if attended:
            questions.take_questions(system.environment)
    if keep:
        note(f"\nKept the recording {keep / 'desk'}, and the memory for `activemem up --data {keep / 'memory'}`.")
    note("\nNext, your own desk: `activemem up --camera 0`.")
    note("A plain webcam answers with times and pictures. Metres take `activemem calibrate`, and then either the")
    note("printed board (`activemem marker`) or one length that you measure (`activemem world scale`).")
