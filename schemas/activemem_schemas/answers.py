"""The JSON answers to questions about objects: where they are, what happened, and how that is known."""

from datetime import datetime
from typing import Literal

from activemem_schemas.kinds.anchors import Doubt, EpisodeType
from activemem_schemas.model import Model
from activemem_schemas.names import Layer
from activemem_schemas.rows import Row, columns, location_columns


class Picture(Model):
    """A whole frame, at `GET /v1/blobs/{sha256}`. `box` is `x, y, w, h` of the object, or of its empty place."""

    sha256: str
    box: tuple[float, float, float, float] | None = None


class Neighbour(Model):
    """Another anchor close by. There is no distance where both are known only in a camera's image."""

    id: str
    label: str
    distance_m: float | None = None


class Location(Model):
    """`plane` is the id of the sub-scene, and `place` the name that a user gave it. `box` is in `camera`."""

    camera: str
    box: tuple[float, float, float, float]
    world: str | None = None
    converted_from: str | None = None
    """The linked world in which it is stored, if that is another."""
    not_linked_to: str | None = None
    """The world that was asked for, if it could not be had in that one."""
    position: tuple[float, float, float] | None = None
    uncertainty_m: float | None = None
    position_in_camera: tuple[float, float, float] | None = None
    """Where there is no `position`: metres to the right of, below and ahead of `camera`, as it stood then."""
    plane: str | None = None
    place: str | None = None


class AnchorState(Location, Row):
    """One physical object. Once it is `removed`, the location is where it last was."""

    id: str
    label: str
    state: Literal["present", "removed"]
    reliability: float
    since: datetime
    """When it came to this place, or was found gone from it."""
    last_seen: datetime
    age_s: float
    """From `last_seen` to the moment asked about."""
    seen_again: datetime | None = None
    """For a past moment: when it was last seen there afterwards, without having left in between."""
    picture: Picture | None = None
    neighbours: list[Neighbour] = []
    evidence: str
    """The id of the document whose provenance shows how this is known."""
    maybe: str | None = None
    """Another anchor that this may be: it looks the same, and its place has not been looked at since."""
    doubt: Doubt | None = None
    """Why the answer is unsure: the object is `hidden` or `missing`, or what was seen may be a `look-alike`."""
    cover: str | None = None
    """The label of the object that it may be under, behind or inside."""
    detail: str = ""
    """Its location in a few words."""
    text: str = ""
    """Where it is, and any doubt, in a sentence or two."""

    COLUMNS = (
        columns("label", "state", "since", "last_seen", "age_s")
        | location_columns()
        | columns("uncertainty_m", "reliability", "doubt", "cover", "neighbours", "text", "id")
    )


class Thing(Location, Row):
    """A taught or untaught thing, for as long as it stayed in one place."""

    id: str
    """Of its anchor, or of the candidate."""
    label: str | None = None
    """Only a taught object has one."""
    guess: bool = False
    """Nothing that was taught says that this is what was asked for. Search found that it looks like it."""
    score: float | None = None
    """Of a guess: about the probability that it is right."""
    distance_m: float | None = None
    """From the origin of a question of space to its centre."""
    above_m: float | None = None
    """How much higher than that origin it is, or lower if negative. Only where it is known which way is up."""
    pixel: tuple[float, float] | None = None
    """Where the camera that was asked about should see its centre."""
    first_seen: datetime
    last_seen: datetime
    """It may be after the moment asked about."""
    age_s: float
    """From `last_seen` to the moment asked about, or 0."""
    gone: datetime | None = None
    """When its place was found empty, if that was by the moment asked about."""
    maybe: str | None = None
    doubt: Doubt | None = None
    picture: Picture | None = None
    """A whole frame or, of an untaught thing, a crop."""
    detail: str = ""
    """Its location in a few words."""
    text: str = ""

    COLUMNS = (
        columns("label", "distance_m", "guess", "score", "first_seen", "last_seen")
        | location_columns()
        | columns("uncertainty_m", "doubt", "text", "id")
    )


class WhereAnswer(Model):
    """`GET /v1/objects/{label}?at=`, best first. `suggestions` are near labels for one that is not `known`."""

    label: str
    """As it was asked."""
    meant: list[str] = []
    """The labels that it was taken for: itself, or "white mug" and "flower mug" for "mug"."""
    object: str | None = None
    """The id of the object, if just one is `meant`. No rename changes it."""
    at: datetime | None = None
    known: bool
    anchors: list[AnchorState]
    suggestions: list[str] = []
    guesses: list[Thing] = []
    """For a label that is not `known`: what search found, best first. A guess is never among the `anchors`."""
    unsearched: str | None = None
    """Why there was no search, such as that its agent does not run."""
    text: str = ""
    """The whole answer for a person, with times in the caller's zone."""


SpaceIntent = Literal["near", "nearest", "visible"]


class Origin(Model):
    """Where a question of space was asked from: a `thing`, a `camera`, or just the position."""

    world: str
    position: tuple[float, float, float]
    thing: Thing | None = None
    camera: str | None = None
    pose_time: datetime | None = None
    """Of the camera's last known pose, unless the question gave one."""


class LeftOut(Model):
    """Taught objects by label, a count of the untaught, and the worlds that they are in."""

    labels: list[str] = []
    untaught: int = 0
    worlds: list[str] = []


class SpaceAnswer(Model):
    """`GET /v1/near`, `/v1/nearest` and `/v1/visible`: things nearest first, all in the origin's coordinates."""

    origin: Origin
    radius_m: float | None = None
    at: datetime | None = None
    kind: str | None = None
    meant: list[str] = []
    """The labels that `kind` was taken for."""
    things: list[Thing] = []
    count: int = 0
    """Of all that fit, also those past the limit."""
    untaught: bool = False
    """Whether untaught things were considered."""
    untaught_there: int = 0
    """Where they were left out by default: how many are in the radius or the view, of whatever kind."""
    unplaced: LeftOut = LeftOut()
    """What has no position, and so may be anywhere."""
    elsewhere: LeftOut = LeftOut()
    """What is in worlds that are not linked, and so cannot be compared."""
    unsearched: str | None = None
    """Why there was no search for `kind`."""
    search_was_cut: bool = False
    """Search had more for `kind` than it gives, so a nearer one may be missing."""
    notes: list[str] = []
    """The last five in words."""
    text: str = ""


class KnownObject(Model):
    """A label that was taught or seen. `picture` is a taught view; `ready` says that it can be recognised."""

    label: str
    object: str | None = None
    views: int
    ready: bool
    picture: Picture | None = None
    anchors: list[AnchorState]


class ObjectsAnswer(Model):
    """`GET /v1/objects`, by label."""

    objects: list[KnownObject]


class AnchorsAnswer(Model):
    """`GET /v1/anchors?at=&place=`, by label. With a place (a name or a plane's id), only what is present on it."""

    at: datetime | None = None
    place: str | None = None
    anchors: list[AnchorState]


class EpisodeRecord(Row):
    """An episode. `appeared` has no origin, and `removed` no destination."""

    id: str
    type: EpisodeType
    label: str
    anchor: str
    time: datetime
    age_s: float
    place: str | None = None
    """The name of the sub-scene where it ended up or, if it was removed, where it had been."""
    origin: Location | None = None
    destination: Location | None = None
    before: Picture | None = None
    after: Picture | None = None
    cover: str | None = None
    """For `removed`, the label of the object at which it vanished, and which it may be in or behind."""
    neighbours: list[Neighbour] = []
    detail: str = ""
    """The part of `text` that says where."""
    text: str = ""

    COLUMNS = (
        columns("time", "label", "type", "place")
        | location_columns("origin")
        | location_columns("destination")
        | columns("cover", "neighbours", "text", "anchor", "id")
    )


class EpisodesAnswer(Model):
    """`GET /v1/episodes?label=&anchor=&type=&place=&since=&until=&order=oldest|newest&limit=&cursor=&format=json|xml`.

    `since` and `until` are inclusive. Pass `next` as `cursor` for the following page.
    """

    episodes: list[EpisodeRecord]
    next: str | None = None
    meant: list[str] = []
    """The labels that `label` was taken for."""
    suggestions: list[str] = []


class Change(Row):
    """The net effect of one anchor's episodes. `returned` means that it is back where it was."""

    type: EpisodeType
    label: str
    anchor: str
    time: datetime
    age_s: float
    before: AnchorState | None
    after: AnchorState
    detail: str = ""
    text: str = ""

    COLUMNS = (
        columns("time", "label", "type")
        | location_columns("before")
        | location_columns("after")
        | columns("text", "anchor")
    )


class ChangesAnswer(Model):
    """`GET /v1/changes?since=&until=&place=`, oldest first."""

    since: datetime
    until: datetime | None = None
    changes: list[Change]


class Expected(Model):
    """How likely the context agent finds an object in one sub-scene, which is of the kind `scene`."""

    label: str
    scene: str
    place: str | None = None
    probability: float
    out_of_place: bool
    usual_scene: str | None = None


class ContextAnswer(Model):
    """What belongs where. It is not `comparable` until two scenes are known: with one, everything belongs there."""

    comparable: bool
    expected: list[Expected]


class Question(Model):
    """How a question was understood. With a `direction`, it asks what left the `place`, or came to it."""

    intent: Literal["where", "episodes", "changes", "objects", "usual", "misplaced", SpaceIntent]
    label: str | None = None
    """A question of space is asked from this object, or else from the `point` or the `camera`."""
    point: tuple[float, float, float] | None = None
    camera: str | None = None
    world: str | None = None
    radius_m: float | None = None
    kind: str | None = None
    exact: bool | None = None
    """The `kind` is one object's label, as in "how far is the cup?": a "tea cup" does not count."""
    untaught: bool | None = None
    place: str | None = None
    type: EpisodeType | None = None
    direction: Literal["from", "to"] | None = None
    at: datetime | None = None
    since: datetime | None = None
    until: datetime | None = None


class Answer(Model):
    """`GET /v1/ask?q=&now=&zone=&cursor=`. `text` is for a person; `answer` is what the call for that intent gives."""

    question: Question
    text: str
    answer: WhereAnswer | EpisodesAnswer | ChangesAnswer | AnchorsAnswer | ContextAnswer | SpaceAnswer


class Source(Model):
    """A document in a provenance graph, with the ids that it was derived from and the hashes of its blobs."""

    id: str
    kind: str
    layer: Layer
    label: str | None = None
    time: datetime
    source: str
    derived_from: list[str]
    blobs: list[str]
    picture: Picture | None = None


class Provenance(Model):
    """`GET /v1/documents/{id}/provenance`: the document first, then its sources, nearest first.

    `missing` are sources that have since been removed. `truncated` says that the graph was too large to give whole.
    """

    id: str
    documents: list[Source]
    missing: list[str] = []
    truncated: bool = False
