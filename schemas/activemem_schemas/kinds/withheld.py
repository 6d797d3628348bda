"""What a correction has taken out of an object's views, for as long as it stands."""

from activemem_schemas.kinds.objects import View


class WithheldView(View, layer="pictorial"):
    """A self-taught view that resembles the thing in `correction`. It is a view again once that is removed."""

    correction: str
