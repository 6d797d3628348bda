"""Asking where things are, and what has happened."""

from pathlib import Path
from typing import Annotated

import typer

from activemem import BlockingMemory
from activemem_cli.formatting import TIME_HELP, save_pictures, spell_labels, spell_meant, spell_provenance, spell_time
from activemem_cli.spreadsheets import CsvOption, write_csv
from activemem_cli.terminal import JsonOption, WorldOption, connect, note, print_json, print_table, report, say
from activemem_schemas.answers import AnchorState, EpisodeRecord
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_schemas.times import spell_duration

app = typer.Typer()
_NO_POSITION = "A position needs a calibrated camera, with poses, depth, the printed board or `activemem world scale`."

_Exact = Annotated[bool, typer.Option("--exact", help="Take the label as it is: match no other, and guess nothing.")]


@app.command()
def ask(
    question: Annotated[list[str], typer.Argument(metavar="QUESTION", help='As in "what moved since this morning?"')],
    world: WorldOption = None,
    json: JsonOption = False,
) -> None:
    """Answer a question in plain English."""
    answer = connect().ask(" ".join(question), world=world)
    report(json, answer.model_dump(mode="json"), answer.text)


@app.command()
def where(
    label: Annotated[list[str], typer.Argument(metavar="LABEL", help="The object's name.")],
    at: Annotated[str | None, typer.Option(help=f"Where it was then; a day means its end. {TIME_HELP}")] = None,
    picture: Annotated[Path | None, typer.Option(help="Save the picture of it to this file.")] = None,
    exact: _Exact = False,
    why: Annotated[bool, typer.Option("--why", help="Show the evidence, down to the taught views.")] = False,
    world: WorldOption = None,
    json: JsonOption = False,
) -> None:
    """Say where an object is, or was."""
    memory = connect()
    answer = memory.where(" ".join(label), at=at, exact=exact, world=world)
    evidence = [memory.provenance(anchor.evidence) for anchor in answer.anchors] if why else []
    if json:
        extra = {"provenance": [each.model_dump(mode="json") for each in evidence]} if why else {}
        print_json(answer.model_dump(mode="json") | extra)
    else:
        say(answer.text)
        if answer.anchors and not any(anchor.position for anchor in answer.anchors):
            note(_NO_POSITION)
        for anchor, provenance in zip(answer.anchors, evidence, strict=False):
            say("\n".join([f"Evidence for anchor {anchor.id}:", *spell_provenance(provenance)]))
    if picture and (pictures := [each.picture for each in answer.anchors or answer.guesses]):
        save_pictures(memory, pictures, picture)
        note(f"Saved {picture}")


@app.command()
def episodes(
    label: Annotated[str | None, typer.Option(help="Only this object's.")] = None,
    exact: _Exact = False,
    type: Annotated[EpisodeType | None, typer.Option(case_sensitive=False, help="Only this type.")] = None,
    place: Annotated[str | None, typer.Option(help="Only those that start or end on this sub-scene.")] = None,
    since: Annotated[str | None, typer.Option(help=f"A day means its start. {TIME_HELP}")] = None,
    until: Annotated[str | None, typer.Option(help="A day means its end.")] = None,
    last: Annotated[int | None, typer.Option(min=1, help="Only this many of the latest.")] = None,
    pictures: Annotated[Path | None, typer.Option(help="Save before and after of each into this folder.")] = None,
    csv: CsvOption = None,
    world: WorldOption = None,
    json: JsonOption = False,
) -> None:
    """List what happened to objects, oldest first."""
    memory = connect()
    found = memory.episodes(
        label, exact=exact, type=type, place=place, since=since, until=until, order="newest", limit=last, world=world
    )
    found.reverse()
    if csv:
        write_csv(csv, EpisodeRecord, found, json=json)
    named = memory.where(label, exact=exact) if label and not json else None
    for line in spell_meant(named):
        note(line)
    if json:
        print_json({"episodes": [episode.model_dump(mode="json") for episode in found]})
    elif csv:
        note(f"Wrote {len(found)} episodes.")
    elif found:
        print_table(("time", "ago", "object", "what", "where"), map(_episode_row, found))
    elif named and not named.known:
        say(f"Only taught objects have episodes. {named.text}")
    else:
        say("No such episodes.")
    if pictures:
        _save(memory, [episode for episode in found if episode.before or episode.after], pictures)


def _episode_row(episode: EpisodeRecord) -> tuple[str, ...]:
    return spell_time(episode.time), spell_duration(episode.age_s), episode.label, episode.type, episode.detail


def _save(memory: BlockingMemory, found: list[EpisodeRecord], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for episode in found:
        label = "".join(letter if letter.isalnum() else "-" for letter in episode.label)[:40]
        name = f"{episode.time.astimezone():%Y%m%d-%H%M%S}-{label}-{episode.type}-{episode.id[-6:]}.jpg"
        save_pictures(memory, [episode.before, episode.after], folder / name)
    note(f"Saved {len(found)} in {folder}")


@app.command()
def changes(
    since: Annotated[str, typer.Option(help=f"A day means its start. {TIME_HELP}")] = "today",
    place: Annotated[str | None, typer.Option(help="Only what came to, or left, this sub-scene.")] = None,
    world: WorldOption = None,
    json: JsonOption = False,
) -> None:
    """Say what has changed since a time: a line for each object."""
    memory = connect()
    found = memory.changes(since, place=place, world=world)
    if json:
        print_json({"changes": [change.model_dump(mode="json") for change in found]})
    else:
        rows = ((each.label, each.type, spell_duration(each.age_s), each.detail) for each in found)
        print_table(("object", "what", "ago", "where"), rows, f"No change has been seen since {since}.")


@app.command()
def objects(
    place: Annotated[str | None, typer.Option("--place", "--on", help="Only what is on this sub-scene.")] = None,
    at: Annotated[str | None, typer.Option(help=f"As things were then; a day means its end. {TIME_HELP}")] = None,
    csv: CsvOption = None,
    world: WorldOption = None,
    json: JsonOption = False,
) -> None:
    """List the known objects and where they are, or what is on a sub-scene."""
    memory = connect()
    anchors = memory.anchors(at=at, place=place, world=world)
    unseen = [] if place or at else [each.label for each in memory.objects() if not each.anchors]
    if csv:
        write_csv(csv, AnchorState, anchors, json=json)
    if json:
        print_json({"anchors": [anchor.model_dump(mode="json") for anchor in anchors], "unseen": unseen})
    elif csv:
        note(f"Wrote {len(anchors)} anchors.")
    elif anchors or unseen:
        rows = [*map(_anchor_row, anchors), *((label, "not seen yet", "", "", "") for label in unseen)]
        print_table(("object", "state", "where", "last seen", "next to"), rows)
    else:
        say("Nothing was seen there." if place or at else "No objects yet: `activemem teach` adds one.")


def _anchor_row(anchor: AnchorState) -> tuple[str, ...]:
    seen = "before and after" if anchor.seen_again else f"{spell_duration(anchor.age_s)} earlier"
    state = f"{anchor.state}, unsure" if anchor.doubt else anchor.state
    return anchor.label, state, anchor.detail, seen, spell_labels(anchor.neighbours)
