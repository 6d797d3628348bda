"""The JSON of a search."""

from datetime import datetime

from activemem_schemas.answers import Location, Picture
from activemem_schemas.kinds.candidates import Missed
from activemem_schemas.model import Model
from activemem_schemas.rows import Row, columns, location_columns

RESULTS, MOST_RESULTS = 10, 200
"""Of one search: by default, and at most."""


class SearchResult(Location, Row):
    """One thing in one place. `box` is in the frame of `camera`, and `picture` says where it is in what was kept."""

    id: str
    """Of the candidate or, for a taught object, of its anchor."""
    label: str | None = None
    """Only a taught object has one."""
    score: float
    """About the probability that this is what was asked for. It is 1 for an object that was found by its name."""
    time: datetime
    """When it was last seen there."""
    first_seen: datetime
    gone: datetime | None = None
    """When its place was found empty."""
    doubt: Missed | None = None
    """Of an untaught thing: since `time` its place has been covered, or empty too briefly for `gone`."""
    age_s: float
    picture: Picture | None = None
    """A crop or, for a taught object, a whole frame."""
    detail: str = ""
    """Its location in a few words."""

    COLUMNS = columns("score", "label", "time", "first_seen", "gone") | location_columns() | columns("id")


class SearchResults(Model):
    """`GET /v1/search?q=`, or `POST` with a picture. Best first, and of one thing's places the latest first."""

    results: list[SearchResult]
