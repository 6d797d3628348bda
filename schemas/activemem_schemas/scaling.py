"""The JSON by which a world is given its scale."""

from typing import Annotated

from pydantic import ConfigDict, Field

from activemem_schemas.fields import Label
from activemem_schemas.model import Model


class KnownLength(Model):
    """`POST /v1/scale`. It lies `between` two objects' centres."""

    model_config = ConfigDict(extra="forbid")

    length_m: Annotated[float, Field(ge=0.01, le=1000)]
    between: tuple[Label, Label]


class Scaled(Model):
    """`factor` is by how much the world's lengths grew, if it had a scale before."""

    world: str
    factor: float | None = None
