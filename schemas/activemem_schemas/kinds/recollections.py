"""How an object that is taught gets the past of the candidates that show it."""

from activemem_schemas.document import Document
from activemem_schemas.element import Element
from activemem_schemas.fields import Label, Probability
from activemem_schemas.names import stable_id


class Match(Element):
    """A candidate, and the probability that it shows the object."""

    candidate: str
    score: Probability
    taken: bool = False
    """Anchoring has made it part of the object's past, and has removed it."""


class Recollection(Document, layer="episodic"):
    """The candidates that an object's model has recognised. Each model has one, which is derived from it."""

    label: Label
    basis: str
    """That of the model, when the candidates were compared with it."""
    views: tuple[str, ...] = ()
    """Those that the model had learned."""
    lesson: tuple[str, ...] = ()
    """Those that the matches are owed to: the new ones, or all if none was new."""
    pending: bool = False
    """Anchoring has yet to choose among the matches."""
    matches: list[Match] = []

    @staticmethod
    def id_for(model: str) -> str:
        return stable_id(Recollection.KIND, model)
