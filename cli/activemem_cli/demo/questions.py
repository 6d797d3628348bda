"""Runs `activemem` commands against the demo's memory, for the demo itself and then for its user."""

import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from activemem import ActiveMemError
from activemem_cli.system import COMMAND
from activemem_cli.terminal import note, say


def _run(arguments: Sequence[str], environment: Mapping[str, str]) -> int:
    return subprocess.run([*COMMAND, *arguments], env=environment).returncode


def demonstrate(arguments: Sequence[str], environment: Mapping[str, str], *, needed: bool = True) -> None:
    """A command that fails has said why; the demo goes on only if it was not `needed`."""
    command = f"activemem {shlex.join(arguments)}"
    say(f"\n$ {command}")
    if _run(arguments, environment) and needed:
        raise ActiveMemError(f"the demo could not finish: `{command}` failed")


def arguments_of(line: str) -> list[str]:
    """Takes a command with or without the program's name, and also "Where is my mug?"."""
    line = re.sub(r"^\s*\$?\s*activemem\b", "", line).strip()
    if re.match(r"(where(.?s| is| are| was| were| did)|what|when|has|did|is)\b|\w.*\?$", line, re.IGNORECASE):
        return ["ask", "--", line]
    return ["--help"] if line in ("help", "?") else shlex.split(line)


def take_questions(environment: Mapping[str, str]) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` its history and editing)
    note(
        "\nYour turn: try `where is the tea box?`, `what moved?`, `where mug --why`,\n"
        "`search book`, `console` or `help`. Ctrl-D ends the demo."
    )
    while True:
        try:
            arguments = arguments_of(input("activemem> "))
        except (EOFError, KeyboardInterrupt):
            note("")
            return
        except ValueError as error:
            note(f"{error}; type it again")
            continue
        if arguments in (["exit"], ["quit"]):
            return
        if arguments:
            with suppress(KeyboardInterrupt):  # ends that command only
                _run(arguments, environment)
