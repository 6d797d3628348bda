"""The base of what goes over the wire as JSON."""

from pydantic import BaseModel


class Model(BaseModel, defer_build=True):
    """Its validator is built when it is first needed: a command uses two or three of about a hundred."""
