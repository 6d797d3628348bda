from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from activemem import InputError, Plane, literal, new_id
from activemem_cli.places import PLACE_HELP, find_place, spell_place
from activemem_cli.terminal import JsonOption, connect, note, print_json, print_table, say, with_memory
from activemem_schemas.kinds.scenes import ContextModel, Scene, SceneLabel
from activemem_schemas.names import normal_label

app = typer.Typer(help="Teach and ask what belongs where.", no_args_is_help=True)
_PLACING_S = 5
_MOST_SCENES = 200


Source = Literal["taught", "imported"]
ModelOption = Annotated[Source | None, typer.Option(help="The network from your labels, or the one from a table.")]
TableArgument = Annotated[Path, typer.Argument(help="CSV with the columns image, scene and objects (cup|pen|...).")]


def _model(asked: Source | None, *, for_tables: bool = False) -> ContextModel:
    from activemem_agents.context.verdicts import preferred

    models: dict[str, ContextModel] = {model.name: model for model in connect().find(ContextModel)}
    for_default = models.get("imported") if for_tables else None
    model = models.get(asked) if asked else for_default or preferred(models.values())
    if model is None:
        raise InputError(
            f"there is no {asked or 'context'} network yet: label scenes with `activemem context label`, "
            "or run `activemem context learn CSV`"
        )
    return model


@app.command()
def label(
    scene: Annotated[str, typer.Argument(help='Such as "office desk".')],
    place: Annotated[str | None, typer.Option(help=f"{PLACE_HELP} By default, the one in view.")] = None,
    minutes: Annotated[float, typer.Option(min=0.01, help="For how long what is seen there counts as typical.")] = 5,
) -> None:
    """Say what kind of scene you are working in."""
    memory = connect()
    plane = find_place(memory, place).id if place else None
    given = SceneLabel(id=new_id(), scene=normal_label(scene), plane=plane, duration_s=60 * minutes)
    is_heard = any(agent.state == "running" for agent in memory.status().providers(Scene.KIND))
    with memory.subscribe(f"/scene-label[@m:id={literal(given.id)} and (@plane or @camera)]") as placed:
        memory.insert(given)
        with suppress(TimeoutError):
            given = placed.next(timeout_s=_PLACING_S if is_heard else 0).read(SceneLabel)
    where = "the next sub-scene with an object"
    if given.plane or given.camera:
        where = spell_place(memory.find(Plane), given.plane, given.camera)
    say(f"For {minutes:g} minutes, what is seen in {where} counts as typical of {given.scene}.")
    if not is_heard:
        note("The context agent is not running; start it with `activemem agent context`.")


@app.command()
def unlabel(scene: str) -> None:
    """Take back a scene's labels, and all that was learned from them."""
    from activemem_agents.context.lessons import drop

    if not with_memory(lambda memory: drop(memory, normal_label(scene))):
        raise InputError(f"no sub-scene is labelled {scene!r}: see `activemem context show`")
    say(f"Nothing is labelled {normal_label(scene)} now.")


@app.command()
def learn(table: TableArgument) -> None:
    """Learn the imported network from a table of examples. It replaces the one from an earlier table."""
    from activemem_agents.context import learning
    from activemem_agents.context.tables import read_rows

    rows = read_rows(table)
    examples = [
        learning.LabelledExample(r.scene, dict.fromkeys(r.objects, True), complete=True) for r in rows if r.scene
    ]
    scenes = len({example.scene for example in examples})
    if not 2 <= scenes <= _MOST_SCENES:
        raise InputError(f"the column scene must have from 2 to {_MOST_SCENES} different names; {table} has {scenes}")
    if not any(example.evidence for example in examples):
        raise InputError(f"{table} names no objects to learn from")
    if unlabelled := [row.line for row in rows if not row.scene]:
        note(f"Rows without a scene are left out: {len(unlabelled)}, the first on line {unlabelled[0]}.")
    memory = connect()
    learned = learning.learn(examples)
    memory.put(model := learned.document("imported"))
    objects = len(learned.network.labels)
    say(f"Learned {scenes} scenes, {objects} objects and {model.links} links from {len(examples)} examples.")
    if model.held_out_accuracy is not None:
        say(f"Of held-out examples, {model.held_out_accuracy:.0%} were classified rightly.")


@app.command()
def classify(table: TableArgument, model: ModelOption = None, json: JsonOption = False) -> None:
    """Say which scene each row shows. An object that a row does not name is absent."""
    from activemem_agents.context.network import Network
    from activemem_agents.context.tables import read_rows

    rows = read_rows(table)
    network = Network.from_bif(_model(model, for_tables=True).BIF)
    answers = [
        (row.image, network.scenes[chances.argmax()], round(float(chances.max()), 4))
        for row, chances in zip(rows, network.classify([row.objects for row in rows]), strict=True)
    ]
    header = "image", "scene", "probability"
    if json:
        for answer in answers:
            print_json(dict(zip(header, answer, strict=True)))
    else:
        print_table(header, answers)
    if blind := [row.line for row in rows if row.objects and not row.objects & network.index.keys()]:
        note(f"Rows with no object that the network knows: {len(blind)}, the first on line {blind[0]}.")


def _scenes() -> list[tuple[str, Scene]]:
    planes = connect().find(Plane)
    return [(spell_place(planes, scene.plane, scene.camera), scene) for scene in connect().find(Scene)]


@app.command()
def show(json: JsonOption = False) -> None:
    """Say what kind of scene each sub-scene is now."""
    scenes = _scenes()
    if json:
        fields = {"plane", "camera", "scene", "probability", "labelled", "chances", "expected"}
        print_json({"scenes": [{"place": place} | scene.model_dump(include=fields) for place, scene in scenes]})
    elif scenes:
        rows = [(place, s.scene, f"{s.probability:.0%}", s.labelled or "") for place, s in scenes]
        print_table(("place", "looks like", "probability", "labelled"), rows)
        if all(len(scene.chances) < 2 for _, scene in scenes):
            note("Only one kind of scene is known, so every place looks like it: label another.")
    else:
        say("No scene is classified yet. That takes objects in view, and `activemem context label` or `learn`.")


@app.command()
def usual(label: str, model: ModelOption = None, json: JsonOption = False) -> None:
    """Say where an object would usually be."""
    from activemem_agents.context.network import Network

    name, stored, scenes = normal_label(label), _model(model), _scenes()
    network = Network.from_bif(stored.BIF)
    if name not in network.index:
        raise InputError(f"the {stored.name} network has no example with {name!r}: label a scene while it is there")
    chances = zip(network.scenes, network.rates(name).round(3).tolist(), strict=True)
    answers = [
        (scene, chance, [place for place, each in scenes if (each.labelled or each.scene) == scene])
        for scene, chance in sorted(chances, key=lambda each: -each[1])[:5]
    ]
    if json:
        print_json({"label": name, "scenes": [{"scene": s, "probability": p, "places": on} for s, p, on in answers]})
    else:
        print_table(("scene", "how often there", "places"), [(s, f"{p:.0%}", ", ".join(on)) for s, p, on in answers])


@app.command()
def misplaced(json: JsonOption = False) -> None:
    """Say what is out of place."""
    _model(None)
    found = [
        (each.label, place, scene.labelled or scene.scene, each.probability, each.usual_scene)
        for place, scene in _scenes()
        for each in scene.expected
        if each.out_of_place
    ]
    if json:
        fields = "label", "place", "scene", "probability", "usual_scene"
        print_json({"misplaced": [dict(zip(fields, each, strict=True)) for each in found]})
    else:
        rows = [(label, place, scene, f"{chance:.0%}", usual) for label, place, scene, chance, usual in found]
        print_table(
            ("object", "is in", "a scene of", "how often there", "usually in"), rows, "Nothing is out of place."
        )


@app.command()
def export(
    out: Annotated[Path, typer.Option(help="An .xml file.")],
    model: ModelOption = None,
    place: Annotated[str | None, typer.Option(help=f"{PLACE_HELP} Saves its own network.")] = None,
) -> None:
    """Save a network as XMLBIF, for pgmpy, Weka and others."""
    if place is None:
        stored = _model(model)
    elif model:
        raise InputError("give --model or --place, not both")
    elif found := connect().find(ContextModel, f"@plane={literal(find_place(connect(), place).id)}"):
        stored = found[0]
    else:
        raise InputError(f"{place!r} has no network of its own yet: label it with `activemem context label`")
    out.write_bytes(stored.BIF.to_file())
    say(f"{out}: the {stored.name} network")
