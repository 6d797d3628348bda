"""The settings file, and the secrets that do not belong in it."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from activemem.settings import check_names
from activemem_schemas.errors import InputError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

VARIABLE = "ACTIVEMEM_CONFIG"
SERVER, AGENTS, OWN_AGENTS = "server", "agents", "own_agents"
"""Its tables. Users' agents have their own, so that a misspelt name of a built-in one can be refused."""


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    tables: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path | None = None) -> "Config":
        """That file, or else the one that ACTIVEMEM_CONFIG names, if any."""
        if not (name := path or os.environ.get(VARIABLE)):
            return cls()
        try:
            config = cls(Path(name), tomllib.loads(Path(name).read_text("utf-8-sig")))
        except OSError as error:
            raise InputError(f"cannot read the settings file {name}: {error.strerror}") from None
        except ValueError as error:
            raise InputError(f"{name} is not TOML: {error}") from None
        with config.named_in_errors():
            for table, content in check_names(config.tables, (SERVER, AGENTS, OWN_AGENTS), "").items():
                check_names(content, content, table)
        return config

    def table(self, name: str) -> Mapping[str, Any]:
        return dict(self.tables.get(name, {}))

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if self.path is None or str(error).startswith("--"):
                raise
            raise InputError(f"{self.path}: {error}") from None


def read_secret(variable: str) -> str | None:
    """From the environment, or from the file that the variable with `_FILE` after its name gives."""
    value, file = os.environ.get(variable), os.environ.get(f"{variable}_FILE")
    if value is not None or not file:
        return value
    try:
        return Path(file).expanduser().read_text("utf-8-sig").strip("\r\n")
    except (OSError, UnicodeDecodeError) as error:
        # Not the name: the secret itself may have been put there by mistake.
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise InputError(f"the file that {variable}_FILE names cannot be read: {cause}") from None
