"""The base of what goes over the wire as JSON."""

from pydantic import VERSION, BaseModel

MAY_DEFER_BUILD = tuple(map(int, VERSION.split(".")[:2])) >= (2, 14)
"""In earlier versions, threads that first use a model at the same time may get its base class's validator."""


class Model(BaseModel, defer_build=MAY_DEFER_BUILD):
    """Its validator is built when it is first needed: a command uses two or three of about a hundred."""

    @classmethod
    def stop_deferring(cls) -> None:
        """For this class and all that derive from it, now or later."""
        cls.model_config["defer_build"] = False
        for subclass in cls.__subclasses__():
            subclass.stop_deferring()
