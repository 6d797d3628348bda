"""Syncing, opening and replacing files, with the same effect on Linux, macOS and Windows."""

import errno
import os
import sys
import time
from pathlib import Path
from typing import BinaryIO

_PATIENCE_S = 5.0
_GENERIC_READ, _SHARE_READ_WRITE_DELETE, _OPEN_EXISTING = 0x80000000, 7, 3


def sync(descriptor: int) -> None:
    """macOS's fsync leaves the data in the drive's cache. F_FULLFSYNC empties that, of earlier fsyncs too."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # as from a network's file system
                raise
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Makes the names in a folder durable. Windows cannot open a folder, and journals names by itself."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def open_deletable(path: Path) -> BinaryIO:
    """For reading. Windows lets a file be deleted meanwhile only if it was opened so."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt
        from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

        # In earlier releases of Python 3.11 and 3.12, `_winapi.CreateFile` garbles a path that is not ASCII.
        create = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
        create.argtypes, create.restype = (LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE), HANDLE
        handle = create(str(path), _GENERIC_READ, _SHARE_READ_WRITE_DELETE, None, _OPEN_EXISTING, 0, None)
        if handle == HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return os.fdopen(msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT), "rb")
    return path.open("rb")


def replace(source: Path, target: Path) -> None:
    """Windows refuses while another program, such as a backup or a virus scanner, has the file open."""
    deadline_s = time.monotonic() + _PATIENCE_S
    while True:
        try:
            source.replace(target)
            return
        except PermissionError:
            if sys.platform != "win32" or time.monotonic() > deadline_s:
                raise
            time.sleep(0.02)


def write_private(path: Path, content: bytes) -> None:
    """Replaces a small file durably and all at once. Only this user can read it."""
    draft = path.with_name(path.name + ".new")
    draft.touch(0o600)
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        sync(file.fileno())
    replace(draft, path)
    sync_folder(path.parent)
