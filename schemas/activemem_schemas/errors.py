"""The root of every error that activemem raises on purpose."""


class ActiveMemError(Exception):
    """Its message is one line for a person: what was wrong, and what to do about it."""


class InputError(ActiveMemError, ValueError):
    """A file, option or value that the user gave cannot be used."""
