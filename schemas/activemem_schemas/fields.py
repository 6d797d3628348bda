"""The value types that documents are made of."""

from datetime import timezone
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field, FiniteFloat

from activemem_schemas.names import normal_label


def _flatten(value: object) -> object:
    """Lets a NumPy array of any shape stand for its numbers in row order."""
    return value.ravel().tolist() if hasattr(value, "ravel") else value


def _has_area(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    if box[2] <= 0 or box[3] <= 0:
        raise ValueError("a box is x, y, w, h, with a width and a height above 0")
    return box


class AsText:
    """Marks a string field that is stored as a child element's text, as suits long ones."""


Time = Annotated[AwareDatetime, AfterValidator(lambda time: time.astimezone(timezone.utc))]
Label = Annotated[str, AfterValidator(normal_label)]
Text = Annotated[str, AsText]
Probability = Annotated[float, Field(ge=0, le=1)]

Numbers = Annotated[tuple[FiniteFloat, ...], BeforeValidator(_flatten)]
Vector2 = Annotated[tuple[FiniteFloat, FiniteFloat], BeforeValidator(_flatten)]
Vector3 = Annotated[tuple[FiniteFloat, FiniteFloat, FiniteFloat], BeforeValidator(_flatten)]
Matrix3 = Annotated[tuple[FiniteFloat, ...], Field(min_length=9, max_length=9), BeforeValidator(_flatten)]
Matrix4 = Annotated[tuple[FiniteFloat, ...], Field(min_length=16, max_length=16), BeforeValidator(_flatten)]
Box = Annotated[
    tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat], BeforeValidator(_flatten), AfterValidator(_has_area)
]
"""`x, y, w, h` in pixels, from 0."""
