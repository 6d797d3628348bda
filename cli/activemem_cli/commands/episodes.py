from pathlib import Path
from typing import Annotated

import typer

from activemem import Memory
from activemem_cli.formatting import TIME_HELP, save_pictures, spell_time
from activemem_cli.terminal import JsonOption, note, print_json, print_table, say, with_memory
from activemem_schemas.answers import EpisodeRecord
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_schemas.times import spell_duration

app = typer.Typer()


@app.command()
def episodes(
    label: Annotated[str | None, typer.Option(help="Only this object's.")] = None,
    type: Annotated[EpisodeType | None, typer.Option(case_sensitive=False, help="Only this type.")] = None,
    place: Annotated[str | None, typer.Option(help="Only those that start or end on this sub-scene.")] = None,
    since: Annotated[str | None, typer.Option(help=f"A day means its start. {TIME_HELP}")] = None,
    until: Annotated[str | None, typer.Option(help="A day means its end.")] = None,
    last: Annotated[int | None, typer.Option(min=1, help="Only this many of the latest.")] = None,
    pictures: Annotated[Path | None, typer.Option(help="Save before and after of each into this folder.")] = None,
    json: JsonOption = False,
) -> None:
    """List what happened to objects, oldest first."""

    async def ask(memory: Memory) -> None:
        found = await memory.episodes(
            label, type=type, place=place, since=since, until=until, order="newest", limit=last
        )
        found.reverse()
        if json:
            print_json({"episodes": [episode.model_dump(mode="json") for episode in found]})
        elif found:
            print_table(("time", "ago", "object", "what", "where"), map(_row, found))
        elif label and not (answer := await memory.where(label)).known:
            say(answer.text)
        else:
            say("No such episodes.")
        if pictures:
            await _save(memory, [episode for episode in found if episode.before or episode.after], pictures)

    with_memory(ask)


def _row(episode: EpisodeRecord) -> tuple[str, ...]:
    return spell_time(episode.time), spell_duration(episode.age_s), episode.label, episode.type, episode.detail


async def _save(memory: Memory, found: list[EpisodeRecord], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for episode in found:
        label = "".join(letter if letter.isalnum() else "-" for letter in episode.label)[:40]
        name = f"{episode.time.astimezone():%Y%m%d-%H%M%S}-{label}-{episode.type}-{episode.id[-6:]}.jpg"
        await save_pictures(memory, [episode.before, episode.after], folder / name)
    note(f"Saved {len(found)} in {folder}")
