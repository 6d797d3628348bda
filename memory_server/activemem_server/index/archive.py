"""Packs documents into a ZIP archive, which BaseX loads in less than half the time that it takes to add them singly."""

from collections.abc import Sequence
from struct import Struct
from zlib import crc32

from activemem_server.storage.feed import Entry

# Written here because `zipfile` takes longer over a small file than the server takes to parse and check it.
_FILE = Struct("<HHHHHIIIHH")  # version, flags, method, time, date, checksum, both sizes, lengths of name and extra
_PLACE = Struct("<HHHII")  # length of comment, disk, two kinds of attribute, offset
_END = Struct("<HHHHIIH")  # two disks, two counts, size and offset of the directory, length of comment
_FIRST_DAY = 0x21  # 1 January 1980


def pack(entries: Sequence[Entry]) -> bytes:
    """At most 65,535, uncompressed, each named by its revision."""
    files, directory = bytearray(), bytearray()
    for entry in entries:
        name, data = b"%d" % entry.revision, entry.xml.encode()
        header = _FILE.pack(10, 0, 0, 0, _FIRST_DAY, crc32(data), len(data), len(data), len(name), 0)
        directory += b"PK\1\2\x0a\0" + header + _PLACE.pack(0, 0, 0, 0, len(files)) + name
        files += b"PK\3\4" + header + name + data
    end = b"PK\5\6" + _END.pack(0, 0, len(entries), len(entries), len(directory), len(files), 0)
    return b"".join((files, directory, end))
