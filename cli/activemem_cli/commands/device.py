from collections.abc import Iterator
from contextlib import suppress
from time import monotonic
from typing import Annotated, Any

import typer

from activemem import BlockingMemory, Event, Frame, InputError, NotFound, Pose
from activemem_cli.terminal import JsonOption, connect, note, print_json, print_table, say
from activemem_schemas.kinds.devices import Device, DevicePose, Mount
from activemem_schemas.names import literal, normal_label

app = typer.Typer(help="Track rigid devices with bright markers from a stereo pair.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The device's name.")]
Frames = Annotated[int, typer.Option(min=10, max=2000, help="How many frames to learn from.")]
Wait = Annotated[float, typer.Option(min=0.1, metavar="SECONDS", help="Give up after a silence this long.")]


@app.command()
def define(
    name: Name,
    camera: Annotated[str | None, typer.Option(help="The stereo camera, if there are several.")] = None,
    frames: Frames = 150,
    wait: Wait = 10,
) -> None:
    """Learn a device by showing it: move and turn it in view of both cameras."""
    from activemem.pictures import decode_grey
    from activemem_agents.outside_in import defining
    from activemem_agents.outside_in.frames import STEREO, model_of, pair_of
    from activemem_agents.outside_in.tracker import DeviceTracker

    name = normal_label(name)
    memory = connect()
    others = {each.name: model_of(each) for each in memory.find(Device) if each.name != name}
    xpath = f"/frame[{STEREO}]" + (f"[@camera={literal(camera)}]" if camera else "")
    silence = "no calibrated stereo frames came: start `activemem camera LEFT --right RIGHT --calibration FILE`"
    tracker, source, clouds = None, camera, []
    for event in _events(memory, xpath, "Move and turn the device.", wait, silence):
        frame = event.read(Frame)
        if frame.camera != (source := source or frame.camera):
            raise InputError(f"there are several stereo cameras: choose {source} or {frame.camera} with --camera")
        tracker = tracker or DeviceTracker(pair_of(frame), others)
        with suppress(NotFound):
            pair = [decode_grey(memory.read(each)) for each in (frame.image, frame.right) if each]
            tracker.update(frame.time_s, *pair)
            clouds.append(tracker.unexplained)
        if len(clouds) == frames:
            break
    try:
        markers = defining.define(clouds)
    except InputError as error:
        raise InputError(f"{error} (those of {', '.join(others)} do not count)" if others else str(error)) from None
    defining.check_distinct(markers, others)
    memory.put(Device(id=Device.id_for(name), name=name, markers=markers.round(5)))
    say(f"{name} has {len(markers)} markers.")


@app.command()
def mount(
    name: Name,
    camera: Annotated[str, typer.Argument(help="The camera that is fixed to the device.")],
    frames: Frames = 200,
    wait: Wait = 10,
) -> None:
    """Let a device supply a camera's pose. Turn it about while the camera still finds its own pose from the board."""
    import numpy as np

    from activemem_agents.outside_in.mounting import Timed, solve_mounting
    from activemem_vision.geometry import matrix_of

    memory = connect()
    device = _device(memory, name)
    if device.mount:
        raise InputError(f"{device.name} carries {device.mount.camera} already: `activemem device unmount` it first")
    own = f"[@camera={literal(camera)}][placement]"
    xpath = f"/pose{own} | /frame{own} | /device-pose[@device={literal(device.name)}][@state='tracked']"
    silence = f"no poses came for {camera}: it must see its board, and the outside-in agent must run"
    by_rig: dict[str, list[Timed]] = {}
    by_world: dict[str, list[Timed]] = {}
    hint = "Tilt and turn the device, slowly."
    for event in _events(memory, xpath, hint, wait, silence, awaited=("pose", "frame")):
        seen = event.document
        if isinstance(seen, DevicePose) and seen.camera_from_device:
            by_rig.setdefault(seen.camera, []).append((seen.time_s, np.reshape(seen.camera_from_device, (4, 4))))
        elif isinstance(seen, Pose | Frame) and seen.placement:
            by_world.setdefault(seen.placement.world, []).append((seen.time_s, matrix_of(seen.placement)))
            if len(by_world[seen.placement.world]) == frames:
                break
    if not by_rig:
        raise InputError(f"{device.name} was not tracked: run `activemem agent outside-in`, and keep it in view")
    (rig, tracked), (world, placed) = (max(each.items(), key=lambda item: len(item[1])) for each in (by_rig, by_world))
    found = solve_mounting(sorted(tracked, key=lambda timed: timed[0]), placed)
    matrices: dict[str, Any] = {
        "device_from_camera": found.device_from_camera,
        "world_from_rig": found.world_from_rig,
    }
    memory.replace(device.changed(mount=Mount(camera=camera, rig=rig, world=world, **matrices)))
    say(f"{device.name} now supplies the pose of {camera}. Median disagreement: {found.error_m * 1000:.1f} mm.")


@app.command()
def unmount(name: Name) -> None:
    """Stop a device from supplying a camera's pose."""
    memory = connect()
    memory.replace(_device(memory, name).changed(mount=None))


@app.command("list")
def list_devices(json: JsonOption = False) -> None:
    """Show the devices that are defined."""
    devices = connect().find(Device)
    rows = [(each.name, len(each.markers) // 3, each.mount.camera if each.mount else None) for each in devices]
    if json:
        print_json({"devices": [dict(zip(("name", "markers", "camera"), row, strict=True)) for row in rows]})
    elif rows:
        print_table(("device", "markers", "carries"), [(name, markers, camera or "") for name, markers, camera in rows])
    else:
        note("No device is defined: `activemem device define NAME` learns one.")


@app.command()
def watch(name: Name, json: JsonOption = False) -> None:
    """Print a device's position in each frame, in metres from the left camera. --json has its whole pose."""
    memory = connect()
    device = _device(memory, name)
    with suppress(KeyboardInterrupt):
        for event in memory.subscribe(f"/device-pose[@device={literal(device.name)}]"):
            pose = event.read(DevicePose)
            if json:
                print_json(pose.model_dump(mode="json", include={"time", *DevicePose.__annotations__}))
            else:
                position = " ".join(f"{value:7.4f}" for value in (pose.camera_from_device or ())[3:12:4])
                say(f"{pose.camera}  {pose.state:9}  {position}")


@app.command()
def remove(name: Name) -> None:
    """Forget a device."""
    memory = connect()
    memory.remove(_device(memory, name).id)


def _device(memory: BlockingMemory, name: str) -> Device:
    devices = {device.name: device for device in memory.find(Device)}
    if normal_label(name) not in devices:
        known = f"there are {', '.join(devices)}" if devices else "`activemem device define NAME` learns one"
        raise InputError(f"there is no device {name!r}: {known}")
    return devices[normal_label(name)]


def _events(
    memory: BlockingMemory, xpath: str, hint: str, wait_s: float, silence: str, awaited: tuple[str, ...] = ("frame",)
) -> Iterator[Event]:
    """Ends when the `awaited` kinds stop coming, as at the end of a recording. If none ever came, it raises."""
    with memory.subscribe(xpath, actions=["insert"]) as events, suppress(TimeoutError):
        note(hint)
        deadline = monotonic() + wait_s
        while True:
            yield (event := events.next(timeout_s=deadline - monotonic()))
            if event.kind in awaited:
                silence, deadline = "", monotonic() + wait_s
    if silence:
        raise InputError(silence)
