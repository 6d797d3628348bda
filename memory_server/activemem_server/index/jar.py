"""Finds the BaseX jar, or fetches one into the user's cache."""

import hashlib
import io
import logging
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from activemem_schemas.errors import ActiveMemError

log = logging.getLogger(__name__)

JAR_VARIABLE = "ACTIVEMEM_BASEX_JAR"
OLDEST_VERSION = (9, 7)
_APT_TIMEOUT_S = 240


class JarError(ActiveMemError):
    """There is no usable BaseX."""


@dataclass(frozen=True)
class Jar:
    path: Path
    version: tuple[int, int]


@dataclass(frozen=True)
class Release:
    """The makers' download, for systems without apt."""

    url: str = "https://files.basex.org/releases/12.2/BaseX122.zip"
    sha256: str = "cc3e9a615608ac5eac643e51e8d341487f061a029f0cfbacf73b015adbfe3b2c"


def inspect_jar(path: Path) -> Jar:
    try:
        with zipfile.ZipFile(path) as archive:
            archive.getinfo("org/basex/BaseXServer.class")
            manifest = archive.read("META-INF/MANIFEST.MF").decode(errors="replace")
    except OSError as error:
        raise JarError(f"cannot read {path}: {error.strerror}") from error
    except (zipfile.BadZipFile, KeyError) as error:
        raise JarError(f"{path} is not a BaseX jar") from error
    found = re.search(r"Implementation-Version: *(\d+)\.(\d+)", manifest)
    if not found or (version := (int(found[1]), int(found[2]))) < OLDEST_VERSION:
        raise JarError(f"{path} is not BaseX 9.7 or later")
    return Jar(path.resolve(), version)


def find_jar(cache: Path | None = None, release: Release | None = None) -> Jar:
    """The jar that the user named, else one that is cached or installed, else a fetched one."""
    if named := os.environ.get(JAR_VARIABLE):
        try:
            return inspect_jar(Path(named).expanduser())
        except JarError as error:
            raise JarError(f"{error}; correct or unset {JAR_VARIABLE}") from error
    cached = (cache or platformdirs.user_cache_path("activemem")) / "basex" / "basex.jar"
    if jar := _first_usable([cached, *_installed()]):
        return jar
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cached.with_suffix(".lock")):
            return _first_usable([cached]) or _fetch(cached, release or Release())
    except OSError as error:
        raise JarError(f"cannot save BaseX in {cached.parent}: {error.strerror}; or set {JAR_VARIABLE}") from error


def _installed() -> list[Path]:
    places = [Path("/usr/share/java/basex.jar")]
    if launcher := shutil.which("basex"):  # the makers' archive and installer, and Homebrew
        home = Path(launcher).resolve().parent.parent
        places += [home / "BaseX.jar", home / "libexec" / "BaseX.jar"]
    return places


def _first_usable(paths: list[Path]) -> Jar | None:
    for path in paths:
        try:
            return inspect_jar(path)
        except JarError:
            continue
    return None


def _fetch(target: Path, release: Release) -> Jar:
    log.info("fetching BaseX (once) into %s", target.parent)
    reasons = []
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        for route in (_from_apt, lambda folder: _from_release(folder, release)):
            try:
                inspect_jar(route(Path(scratch))).path.replace(target)
                return inspect_jar(target)
            except JarError as error:
                reasons.append(str(error))
    raise JarError(
        f"cannot fetch BaseX ({'; '.join(reasons)}): connect to the network once, or set {JAR_VARIABLE} to a BaseX.jar"
    )


def _from_apt(folder: Path) -> Path:
    """Unpacks Debian's or Ubuntu's package, which needs no root."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise JarError("no apt")
    try:
        _run(folder, "apt-get", "download", "basex")
    except JarError:  # a new machine has no package lists, and an old one has stale ones
        (folder / "lists" / "partial").mkdir(parents=True)
        private = ["-o", f"Dir::State::Lists={folder / 'lists'}", "-o", f"Dir::Cache={folder}"]
        _run(folder, "apt-get", *private, "-o", "Acquire::Retries=0", "update", check=False)
        _run(folder, "apt-get", *private, "download", "basex")
    for package in folder.glob("basex_*.deb"):
        _run(folder, "dpkg-deb", "--extract", package.name, "package")
    return folder / "package/usr/share/java/basex.jar"


def _run(folder: Path, *command: str, check: bool = True) -> None:
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_APT_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise JarError(f"{command[0]} did not answer") from None
    if check and done.returncode:
        raise JarError(f"{command[0]}: {done.stderr.strip().rpartition(chr(10))[2]}")


def _from_release(folder: Path, release: Release) -> Path:
    import httpx

    try:
        content = httpx.get(release.url, follow_redirects=True, timeout=30).raise_for_status().content
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:  # the last two for a proxy that it cannot use
        raise JarError(f"{release.url}: {str(error).partition(chr(10))[0] or type(error).__name__}") from error
    if hashlib.sha256(content).hexdigest() != release.sha256:
        raise JarError(f"{release.url} does not have the expected SHA-256")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return Path(archive.extract("basex/BaseX.jar", folder))
