"""Context: what the user calls a scene, what was seen in it, the networks learned from that, and their verdicts.

A sub-scene is a `plane` or, for anchors that lie on none, all that a `camera` sees.
"""

from typing import Literal

from lxml import etree
from pydantic import PositiveFloat

from activemem_schemas import element
from activemem_schemas.document import Document
from activemem_schemas.element import Element
from activemem_schemas.fields import Label, Probability, Text

SCENE_VARIABLE = "Scene"
"""In a network. The other variables are objects, and labels have no capitals."""
DOUBTFUL_SCORES = (0.2, 0.8)
"""Context re-rates only scores between these: it can neither conjure an object up nor deny a plain sight of one."""

ModelName = Literal["taught", "imported", "local"]


class SceneLabel(Document, layer="episodic"):
    """The user says what kind of scene a sub-scene is. What is seen there for `duration_s` is learned as typical.

    If it names no sub-scene, the context agent fills in the one that is being looked at.
    """

    scene: Label
    plane: str | None = None
    camera: str | None = None
    duration_s: PositiveFloat = 300


class SceneExample(Document, layer="episodic"):
    """One arrangement of a labelled sub-scene, derived from the label. Its findings say what was in it."""

    scene: Label
    plane: str | None = None
    camera: str | None = None


class SceneFinding(Document, layer="episodic"):
    """An object was in an example, or was looked for there in vain. Forgetting the object leaves the example."""

    label: Label
    example: str
    present: bool


class BifVariable(Element):
    TYPE: Literal["nature"] = "nature"
    NAME: Text
    OUTCOME: list[Text]


class BifDefinition(Element):
    """In `TABLE`, the outcomes of `FOR` vary fastest, then those of the last `GIVEN`."""

    FOR: Text
    GIVEN: list[Text] = []
    TABLE: Text


class BifNetwork(Element):
    NAME: Text
    VARIABLE: list[BifVariable]
    DEFINITION: list[BifDefinition]


class Bif(Element):
    """XMLBIF 0.3, element for element."""

    VERSION: Literal["0.3"] = "0.3"
    NETWORK: BifNetwork

    def to_file(self) -> bytes:
        root = etree.Element("BIF")
        element.write(self, root)
        return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


class ContextModel(Document, layer="categorical"):
    """A Bayesian network of a scene and its objects: `taught` by labels, or `imported` from a table of examples.

    Each labelled sub-scene also has a `local` one: the taught network, fitted to that sub-scene's own examples.
    """

    name: ModelName
    plane: str | None = None
    camera: str | None = None
    examples: int
    links: int
    """Edges between objects, which held-out examples favoured. With none, this is the paper's naive Bayes."""
    held_out_accuracy: Probability | None = None
    BIF: Bif


class SceneChance(Element):
    scene: Label
    probability: Probability


class Expectation(Element):
    """An object in a sub-scene. `probability` is of its being there, judged by the scene and the other objects only."""

    label: Label
    state: Literal["present", "absent", "unobserved"]
    probability: Probability
    odds_factor: PositiveFloat
    """Its odds here, over its odds in a scene of which nothing is known."""
    out_of_place: bool = False
    usual_scene: Label | None = None


class Scene(Document, layer="categorical"):
    """What kind of scene a sub-scene's objects suggest, and what they lead one to expect there."""

    plane: str | None = None
    camera: str | None = None
    scene: Label
    probability: Probability
    labelled: Label | None = None
    """What the user last called it. The expectations rest on that if it is given; `scene` is inferred."""
    chances: list[SceneChance] = []
    expected: list[Expectation] = []

    def rerate(self, label: str, score: float) -> float:
        """A hypothesis's score in this context."""
        factor = next((each.odds_factor for each in self.expected if each.label == label), 1.0)
        return rerated(score, factor)


def rerated(score: float, odds_factor: float) -> float:
    """Bayes's rule, for a doubtful score. The result stays doubtful, so context never outranks a sure sighting."""
    low, high = DOUBTFUL_SCORES
    if not low < score < high:
        return score
    return min(max(score * odds_factor / (score * odds_factor + 1 - score), low), high)
