"""Something said, and what it was taken for. Neither reaches the disk."""

from pydantic import Field

from activemem_schemas.document import Document
from activemem_schemas.element import Blob, Element
from activemem_schemas.fields import Label, Probability


class Phrase(Element):
    """Words that are expected. `{label}` in them stands for any taught label."""

    text: str = Field(min_length=1, max_length=200)


class Utterance(Document, layer="episodic", fleeting=True):
    """A short recording, as 16-bit PCM WAV. Without phrases, a taught label alone is expected."""

    audio: Blob
    phrase: list[Phrase] = []


class Transcript(Document, layer="episodic", fleeting=True):
    """The answer to an utterance. It has no `phrase` if what was `heard` fits none of those expected."""

    utterance: str
    heard: str = ""
    phrase: str | None = None
    """As the utterance spelled it; `label` is what stood for its `{label}`."""
    guess: str | None = None
    """In place of `phrase`, if the fit is too poor to act on without asking back."""
    label: Label | None = None
    confidence: Probability = 0
    error: str | None = None
