"""Evaluates XPaths for the server, and ends itself if one takes too much or the server has gone.

This file runs as a script, and imports nothing of the server's. Its arguments are the URI of the prefix `m` and how
far to lower its priority. A request is a line `SECONDS BYTES XPATH_LENGTH XML_LENGTH`, then the XPath and the XML.
The answer is a line: `1`, `0`, or an error.
"""

import os
import signal
import sys
import threading
import time

import psutil
from lxml import etree

OUT_OF_TIME, OUT_OF_MEMORY = 3, 4
_WATCH_EVERY_S = 0.02


class _Watchdog:
    """It can run during an evaluation, as lxml gives up the GIL for that. Time is CPU time, so load changes nothing."""

    def __init__(self) -> None:
        self._process, self._server = psutil.Process(), os.getppid()
        self._limits: tuple[float, int] | None = None
        self._armed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def arm(self, more_s: float, more_bytes: int) -> None:
        self._limits = time.process_time() + more_s, self._process.memory_info().rss + more_bytes
        self._armed.set()

    def disarm(self) -> None:
        self._armed.clear()
        self._limits = None

    def _watch(self) -> None:
        while self._armed.wait():
            time.sleep(_WATCH_EVERY_S)
            used_s, used_bytes = time.process_time(), self._process.memory_info().rss
            if limits := self._limits:
                if used_s > limits[0] or os.getppid() != self._server:
                    os._exit(OUT_OF_TIME)
                if used_bytes > limits[1]:
                    os._exit(OUT_OF_MEMORY)


def main(namespace: str, niceness: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then ends this
    if sys.platform != "win32":
        os.nice(int(niceness))
    requests, answers, watchdog = sys.stdin.buffer, sys.stdout.buffer, _Watchdog()
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False)
    parsed, root = b"", etree.Element("none")
    while line := requests.readline():
        more_s, more_bytes, xpath_length, xml_length = line.split()
        xpath, xml = requests.read(int(xpath_length)).decode(), requests.read(int(xml_length))
        if xml != parsed:  # many filters ask about one document
            parsed, root = xml, etree.fromstring(xml, parser)
        watchdog.arm(float(more_s), int(more_bytes))
        try:
            answer = "1" if etree.XPath(xpath, namespaces={"m": namespace}, regexp=False)(root) else "0"
        except etree.XPathError as error:
            answer = " ".join(str(error).split())
        watchdog.disarm()
        answers.write(f"{answer}\n".encode())
        answers.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
