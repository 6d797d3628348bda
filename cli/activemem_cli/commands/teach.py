from pathlib import Path
from typing import Annotated

import typer

from activemem import InputError, Memory, View, literal
from activemem_cli.pictures import in_sequence, learned, pictures_in, stored
from activemem_cli.terminal import JsonOption, note, parse_box, print_json, progress, say, with_memory
from activemem_schemas.names import normal_label

app = typer.Typer()

_MOST_PICTURES = 200
_VIDEO_ENDINGS = {".3gp", ".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".webm", ".wmv"}


@app.command()
def teach(
    label: Annotated[str, typer.Argument(help="The object's name; quote one of several words.")],
    sources: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Pictures, folders of them, or one video.")],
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
) -> None:
    """Teach an object from pictures or a video. Returns when it can be recognised."""
    label = normal_label(label)
    views = _views(label, sources, parse_box(box) if box is not None else None, frame, turntable)

    async def store(memory: Memory) -> list[str]:
        known = await memory.find(View, f"@label={literal(label)}")
        ids = {(view.image, view.box, view.viewpoint): view.id for view in known}
        async with memory.transaction() as transaction:
            for view in views:
                if (key := (view.image, view.box, view.viewpoint)) not in ids:
                    ids[key] = transaction.insert(view)
        taught = {ids[view.image, view.box, view.viewpoint] for view in views}
        await learned(memory, label, lambda model: bool(model and taught <= {each.view for each in model.learned}))
        return sorted(taught)

    ids = with_memory(store)
    if json:
        print_json({"label": label, "views": ids})
    else:
        say(f"Learned {label} from {len(ids)} view{'s' * (len(ids) != 1)}.")


def _views(
    label: str,
    sources: list[str],
    box: tuple[float, float, float, float] | None,
    frame: int | None,
    elevation_deg: float | None,
) -> list[View]:
    from activemem_vision.media.images import read_image

    if frame is not None or any(Path(source).suffix.lower() in _VIDEO_ENDINGS for source in sources):
        from activemem_agents.teaching.from_video import views_in_video
        from activemem_agents.teaching.views import FEWEST_VIEWS

        if len(sources) > 1 or elevation_deg is not None:
            raise InputError("teach from one video at a time, without --turntable, or from pictures without --frame")
        video = Path(sources[0])
        found = views_in_video(video / "color.mp4" if video.is_dir() else video, frame or 0, box)
        pictures = [stored(view.image, view.box, sources[0]) for view in found]
        for view in found:
            note(f"Frame {view.number}: {','.join(str(round(value)) for value in view.box)}")
        if len(found) < FEWEST_VIEWS:
            note("No other frame is both clear and different. For more views, teach again from another --frame.")
    else:
        paths = in_sequence(pictures_in(sources))
        if len(paths) > _MOST_PICTURES:
            raise InputError(
                f"these are {len(paths)} pictures; choose at most {_MOST_PICTURES}, and a handful is enough"
            )
        pictures = [stored(read_image(path), box, path) for path in progress(paths, "Reading")]
    return [
        View(
            label=label,
            image=image,
            box=inside,
            viewpoint=None if elevation_deg is None else (360 * number / len(pictures), elevation_deg),
        )
        for number, (image, inside) in enumerate(pictures)
    ]
