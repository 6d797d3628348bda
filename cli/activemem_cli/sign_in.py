"""The link that opens the console, signed in."""

import os
import sys
import webbrowser

from activemem import BlockingMemory
from activemem_cli.terminal import note


def console_link(memory: BlockingMemory) -> str:
    """Whoever opens it first has this client's access."""
    reply = memory.request("POST", "/v1/sign-in-links")
    return f"{memory.url}/#code={reply.json()['code']}"


def open_in_browser(link: str) -> None:
    """Only on a screen: a browser for the terminal would take it over."""
    if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        webbrowser.open(link)


def offer_console(memory: BlockingMemory) -> None:
    """Print the link, and open it if a person is there. One that would work from the network stays out of logs."""
    if memory.url.startswith("https") and not sys.stderr.isatty():
        note("For a link to the console, run `activemem console`.")
        return
    link = console_link(memory)
    note(f"The console: {link}")
    if sys.stderr.isatty():
        open_in_browser(link)
