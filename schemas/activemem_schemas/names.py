"""The names and spellings that all parts share: layers, metadata attributes, times, labels, boxes, XPath strings."""

import hashlib
import math
import re
import unicodedata
from datetime import datetime, timezone
from typing import Literal, get_args

from activemem_schemas.errors import InputError

Layer = Literal["pictorial", "feature", "episodic", "categorical"]
LAYERS: tuple[Layer, ...] = get_args(Layer)

NAMESPACE = "urn:activemem"
M = f"{{{NAMESPACE}}}"
"""Put before a local name to get a metadata attribute as lxml spells it: `M + "id"`."""
MOVED_FROM = M + "moved-from"
"""On a version that differs from the last one written only by adjustments: the revision of that one."""

ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$"
MAX_LABEL_LENGTH = 200
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def format_time(time: datetime) -> str:
    """UTC at a fixed width, so that times sort as strings."""
    return time.astimezone(timezone.utc).isoformat(timespec="microseconds").replace("+00:00", "Z")


def normal_label(text: str) -> str:
    """The one spelling of a label: lower case, composed accents, single spaces and none at the ends."""
    label = unicodedata.normalize("NFC", " ".join(text.lower().split()))
    if not label:
        raise InputError("a label cannot be empty")
    if len(label) > MAX_LABEL_LENGTH:
        raise InputError(f"a label has at most {MAX_LABEL_LENGTH} characters; this one has {len(label)}")
    if _NOT_IN_XML.search(label):
        raise InputError(f"the label {label!r} holds a control character; type it again without")
    return label


def printable(text: object) -> str:
    """A path or name fit for a message or a document. A byte that is not UTF-8 is taken as Windows-1252."""
    return _NOT_IN_XML.sub(_shown, str(text))


def _shown(character: re.Match[str]) -> str:
    byte = ord(character[0]) - 0xDC00  # as Python keeps it in a path
    return bytes([byte]).decode("cp1252", "replace") if 0x80 <= byte <= 0xFF else "\ufffd"


def parse_box(text: str) -> tuple[float, float, float, float]:
    try:
        x, y, width, height = map(float, re.split(r"[,;\s]+", text.strip("()[] \t")))
    except ValueError:
        raise InputError(f"a box is four numbers, x,y,w,h, as in 120,80,64,48; not {text!r}") from None
    if not (math.isfinite(x + y + width + height) and width > 0 and height > 0):
        raise InputError(f"the box {text} needs a width and a height above 0: it is x,y,w,h, in pixels")
    return x, y, width, height


def literal(text: str) -> str:
    """`text` as an XPath 1.0 string, whatever quotes it holds: `f"/view[@label={literal(label)}]"`."""
    if "'" not in text:
        return f"'{text}'"
    return "concat('" + "', \"'\", '".join(text.split("'")) + "')"


def stable_id(kind: str, *names: str) -> str:
    """The id for a document of which there is one for each combination of `names`."""
    return f"{kind}-{hashlib.sha256(repr(names).encode()).hexdigest()[:24]}"


def document_path(id: str) -> str:
    if not re.fullmatch(ID_PATTERN, id):
        raise InputError(f"{id!r} is not a document's id: those hold letters, digits and . _ - only")
    return f"/v1/documents/{id}"
