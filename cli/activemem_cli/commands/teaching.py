"""Teaching objects, recognising them, and taking it back."""

import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any

import typer

from activemem import ActiveMemError, BlockingMemory, Camera, Conflict, InputError, NotFound, Refused, literal, new_id
from activemem.picture_files import in_sequence, pictures_in
from activemem_cli.formatting import TIME_HELP, spell_time
from activemem_cli.source_options import with_source_options
from activemem_cli.terminal import JsonOption, connect, note, note_log, plain, print_json, print_table, say
from activemem_schemas.kinds.fusion import Inspection, NextView
from activemem_schemas.names import format_time, parse_box
from activemem_schemas.teaching import ViewRecord
from activemem_schemas.wire import Erased

app = typer.Typer()

_LEARNING_WAIT_S = 20
_MOST_NAMED = 5
_INSPECTION_TTL_S = 3600


@app.command()
@with_source_options("topic", "fps")
def teach(
    label: Annotated[str, typer.Argument(help="The object's name; quote one of several words.")],
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="IMAGE...", help="Pictures, folders, or one video or bag.")
    ] = None,
    result: Annotated[str | None, typer.Option(metavar="ID", help="Teach this result of `search` instead.")] = None,
    box: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Where the object is, in pixels.")] = None,
    frame: Annotated[int | None, typer.Option(min=0, help="The video's frame that shows it, counted from 0.")] = None,
    turntable: Annotated[
        float | None,
        typer.Option(
            metavar="ELEVATION",
            min=-90,
            max=90,
            help="The pictures go once round the object, the camera moving right, this many degrees above it.",
        ),
    ] = None,
    json: JsonOption = False,
    **reading: Any,
) -> None:
    """Teach an object from pictures, a video or a search result. Returns when it can be recognised."""
    if not sources and result is None:
        raise typer.BadParameter("give a picture, a folder or a video, or --result with an id that `search` printed")
    inside, ordered = None if box is None else parse_box(box), in_sequence(sources) if sources else None
    note_log()
    taught = connect().teach(label, ordered, result=result, box=inside, frame=frame, turntable=turntable, **reading)
    if json:
        print_json(taught.model_dump())
    else:
        say(f"Learned {taught.label} from {len(taught.views)} view{'s' * (len(taught.views) != 1)}.")
        if taught.recalled:
            note(f"It was seen before it was taught: `activemem where {shlex.quote(taught.label)}` says where.")


@app.command()
def recognize(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Pictures, or folders of them.")],
    whole: Annotated[bool, typer.Option("--whole", help="Each picture shows one object: rank the labels.")] = False,
    json: JsonOption = False,
) -> None:
    """Find the taught objects in pictures."""
    paths = pictures_in(images)
    memory = connect()
    await_models(memory)
    all_read = True
    for path in paths:
        try:
            objects = memory.recognize(path, whole=whole, wait_s=0).objects
        except InputError as error:
            note(f"activemem: {error}")
            all_read = False
            continue
        if json:
            print_json({"image": path, "objects": [each.model_dump() for each in objects]})
        else:
            places = ("" if whole else f" at {','.join(map(str, each.box))}" for each in objects)
            spelled = (f"{each.label} {each.score:.2f}{at}" for each, at in zip(objects, places, strict=True))
            say(f"{path}: {'; '.join(spelled) or 'nothing that was taught'}")
    if not all_read:
        raise typer.Exit(1)


def await_models(memory: BlockingMemory) -> None:
    """Waits for those that are nearly finished, and names the objects that still are not."""
    now = memory.readiness()
    if now.soon:
        awaited = _listed(now.not_learned + now.unfinished)
        note(f"Waiting up to {_LEARNING_WAIT_S} s for the learning agent to finish {awaited}.")
        now = memory.readiness(wait_s=_LEARNING_WAIT_S)
    advice = "`activemem status` shows how the learning agent is getting on"
    if not now.models:
        first = "nothing has been taught yet: start with `activemem teach LABEL IMAGE`"
        raise InputError(f"no object has a model yet; {advice}" if now.not_learned else first)
    if now.not_learned:
        note(f"Not looked for, as there is no model yet: {_listed(now.not_learned)}; {advice}.")
    if now.unfinished:
        note(f"Scores may still change, as learning is not finished: {_listed(now.unfinished)}.")


def _listed(labels: list[str]) -> str:
    more = f" and {len(labels) - _MOST_NAMED} more" if len(labels) > _MOST_NAMED else ""
    return ", ".join(sorted(labels)[:_MOST_NAMED]) + more


@app.command()
def identify(
    camera: Annotated[str | None, typer.Option(help="Which camera, if there are several.")] = None,
    box: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="The object; else the one in the middle.")] = None,
    learned: Annotated[bool, typer.Option("--learned", help="Choose views by the learned policy.")] = False,
    up: Annotated[tuple[float, float, float], typer.Option(help="The vertical of the camera's world.")] = (0, 0, 1),
    json: JsonOption = False,
) -> None:
    """Tell look-alikes apart: says where to look from, until it is sure. Needs the fusion agent."""
    inside = None if box is None else parse_box(box)
    if not any(up):
        raise InputError("--up is a direction, so it cannot be 0 0 0")
    memory = connect()
    if not any(agent.state != "missing" for agent in memory.status().providers(NextView.KIND)):
        raise InputError("the fusion agent is not running: start it with `activemem agent fusion`")
    await_models(memory)
    names = sorted(each.name for each in memory.find(Camera))
    if camera not in names and (camera or len(names) != 1):
        raise InputError(f"choose a --camera from {', '.join(names)}" if names else "no camera has sent a frame yet")
    request = Inspection(
        id=new_id(), camera=camera or names[0], box=inside, up=up, policy="learned" if learned else "planned"
    )
    with memory.subscribe(f"/next-view[@inspection={literal(request.id)}]") as events:
        memory.insert(request, ttl_s=_INSPECTION_TTL_S)
        try:
            for event in events:
                if event.gone:
                    break
                _tell(step := event.read(NextView), json)
                if step.state != "looking":
                    raise typer.Exit(0 if step.state == "decided" else 1)
        finally:
            with suppress(NotFound):
                memory.remove(request.id)
    raise ActiveMemError("the inspection was stopped before it came to an answer")


def _tell(step: NextView, json: bool) -> None:
    if json:
        print_json(step.model_dump(mode="json", exclude={"revision", "stored", "source", "derived_from", "ttl_s"}))
    else:
        odds = ", ".join(f"{each.label} {each.probability:.0%}" for each in step.candidate[:3])
        say(step.hint[0].upper() + step.hint[1:] + (f" ({odds})." if odds else "."))


@app.command()
def views(
    label: Annotated[str, typer.Argument(help="The object's name.")],
    drop: Annotated[list[str] | None, typer.Option(metavar="ID", help="Remove this view or correction.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list, or save, what --drop would remove.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal if more would go.")] = False,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the pictures, with their boxes drawn.")] = None,
    json: JsonOption = False,
) -> None:
    """List the views and corrections that an object was learned from, or drop some."""
    ids = drop or []
    if (dry_run or yes) and not ids:
        raise InputError("--dry-run and --yes go with --drop ID")
    note_log()
    found = connect().drop_views(label, ids, dry_run=True) if ids else connect().views(label)
    if more := [each for each in found.dropped if each.id not in ids]:
        _tell_of(more, dry_run)
        if not (yes or dry_run) and sys.stdin.isatty() and sys.stderr.isatty():
            note("To see the pictures first, add --dry-run --save DIR.")
            typer.confirm(f"Drop all {len(found.dropped)}?", abort=True, err=True)
    if ids and not dry_run:
        found = connect().drop_views(label, ids)
    listed = found.dropped if dry_run else found.views
    if json:
        dropped = {"dropped": [{"label": each.label, **_row(each)} for each in found.dropped]} if ids else {}
        print_json({"label": found.label, "views": [_row(each) for each in found.views], **dropped})
    elif listed:
        rows = (_row(each) | {"box": ",".join(f"{value:.0f}" for value in each.box or ()) or "-"} for each in listed)
        print_table(("ID", "ORIGIN", "TIME", "BOX"), (list(row.values()) for row in rows))
    if not (json or dry_run) and all(each.origin == "correction" for each in found.views):
        say(f"{found.label} has no views left, and is no longer recognised.")
    if save:
        _save(connect(), listed, save)


def _tell_of(more: list[ViewRecord], dry_run: bool) -> None:
    counted = "another view" if len(more) == 1 else f"{len(more)} other views"
    note(f"{counted.capitalize()} would go too:" if dry_run else f"This also removes {counted}:")
    for each in more:
        why = "taught by the correction" if each.origin == "user" else "self-taught, with none left to vouch for it"
        note(f"  {each.id} of {each.label}, {why}")


def _row(view: ViewRecord) -> dict[str, object]:
    return {"id": view.id, "origin": view.origin, "time": format_time(view.time), "box": view.box}


def _save(memory: BlockingMemory, views: list[ViewRecord], folder: Path) -> None:
    """Where no box was given, this draws what stands out, which is what was learned."""
    from PIL import ImageDraw

    from activemem_schemas.photos import read_photo

    folder.mkdir(parents=True, exist_ok=True)
    for view in views:
        data, box = memory.read(view.sha256), view.box
        try:
            box = box or next((each.box for each in memory.recognize(data, whole=True, wait_s=0).objects), None)
        except Refused as error:
            note(f"{view.id} is saved without a box: {error}")
        picture = read_photo(BytesIO(data))
        if box:
            x, y, w, h = box
            ImageDraw.Draw(picture).rectangle((x, y, x + w, y + h), outline=(0, 200, 0), width=2)
        picture.save(folder / f"{view.id}.jpg", quality=95)
    note(f"Saved {len(views)} pictures in {folder}")


@app.command()
def correct(
    label: Annotated[str, typer.Argument(help="The name that was wrong.")],
    image: Annotated[str | None, typer.Argument(help="A picture of the mistaken thing; else its anchor's.")] = None,
    box: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Where it is in that picture.")] = None,
    anchor: Annotated[str | None, typer.Option(metavar="ID", help="Which anchor, if there are several.")] = None,
    at: Annotated[str | None, typer.Option(help=f"The mistake is what `where --at` shows. {TIME_HELP}")] = None,
    actual: Annotated[str | None, typer.Option("--is", metavar="LABEL", help="What it really is.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back this object's latest correction.")] = False,
) -> None:
    """Say "that is not my cup", so that the mistake stops."""
    note_log()
    if undo:
        if image or box or anchor or at or actual:
            raise InputError("--undo takes only the label; `activemem views --drop` takes back an earlier correction")
        for undone in connect().undo_correction(label).dropped[:1]:
            taught = f", and the view of {undone.actual} that it taught" if undone.actual else ""
            say(f"Took back the correction of {spell_time(undone.time)}{taught}.")
    else:
        inside = None if box is None else parse_box(box)
        said = connect().correct(label, image, box=inside, anchor=anchor, at=at, actual=actual)
        say(f"Noted: that is not {said.label}" + (f", but {said.actual}." if said.actual else "."))


@app.command()
def rename(
    old: Annotated[str, typer.Argument(help="The object's name until now.")],
    new: Annotated[str, typer.Argument(help="Its new name.")],
    merge: Annotated[bool, typer.Option("--merge", help="If the new name is taken, make the two one object.")] = False,
) -> None:
    """Give an object another name, in its history too."""
    try:
        renamed = connect().rename(old, new, merge=merge)
    except Conflict as error:
        raise InputError(f"{error}, with --merge" if error.problem.code == "exists" else str(error)) from None
    say(f"{renamed.old} is now called {renamed.label}.")


@app.command()
def forget(
    label: Annotated[str | None, typer.Argument(help="The object's name.")] = None,
    candidates: Annotated[bool, typer.Option("--candidates", help="Erase the crops of all untaught things.")] = False,
    candidate: Annotated[str | None, typer.Option(metavar="ID", help="Erase this result of `search`.")] = None,
    exclusions: Annotated[
        bool, typer.Option("--exclusions", help="Erase what keeps forgotten things from becoming candidates again.")
    ] = False,
    trajectories: Annotated[bool, typer.Option("--trajectories", help="Erase the paths of all cameras.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first, as it does at a terminal.")] = False,
    json: JsonOption = False,
) -> None:
    """Erase an object, also from the history, and blank it in other pictures. Or erase candidates."""
    if [label is not None, candidates, candidate is not None, exclusions, trajectories].count(True) != 1:
        raise typer.BadParameter("give one of LABEL, --candidates, --candidate ID, --exclusions and --trajectories")
    erase: Callable[[BlockingMemory], Erased]
    if label is not None:
        what, erase = repr(label), lambda memory: memory.forget(label)
    elif candidate is not None:
        what, erase = f"the candidate {candidate}", lambda memory: memory.forget_candidate(candidate)
    elif candidates:
        what, erase = "the candidates", lambda memory: memory.forget_candidates()
    elif trajectories:
        what, erase = "the trajectories", lambda memory: memory.forget_trajectories()
    else:
        what, erase = "the exclusions", lambda memory: memory.forget_exclusions()
    if not yes and sys.stdin.isatty() and sys.stderr.isatty():
        typer.confirm(plain(f"Erase everything about {what}? This cannot be undone."), abort=True, err=True)

    erased = erase(connect())
    if json:
        print_json(erased.model_dump())
    elif erased.documents:
        kinds = ", ".join(f"{kind} {count:,}" for kind, count in sorted(erased.documents.items()))
        whose = "their" if label is None and candidate is None else "its"
        say(f"Erased {what} and {whose} history: {kinds}; pictures and other data {erased.blobs:,}.")
    else:
        say(f"Nothing of {what} is left, in the memory or in its history.")
    if erased.blanked and not json:
        say(f"Other pictures and mosaics in which it was blanked: {erased.blanked:,}.")
    if candidates:
        note("Cameras go on adding new ones, unless you start with `activemem up --without candidates`.")
    elif erased.documents.keys() & {"object-model", "candidate"}:
        note("Things that look like it no longer become candidates; `activemem forget --exclusions` ends that.")
    if erased.remains:
        note(erased.remains)
    note("Backups and exports made earlier still hold it.")
