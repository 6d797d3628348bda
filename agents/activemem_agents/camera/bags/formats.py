"""Opens rosbags' reader for a file, also for files that it refuses by itself.

A killed recorder or a broken copy leaves no index, which is at the end. The reader is then given what a pass over the
file finds, up to the last whole chunk; and so for an MCAP file that ROS 2 did not write. ROS 2 marks a type whose
definition it lacks with an encoding that rosbags does not know. Definitions are not needed, so they are passed over.
"""

import os
import struct
from collections import defaultdict
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from rosbags.interfaces import Connection, ConnectionExtRosbag2, MessageDefinition, MessageDefinitionFormat
from rosbags.rosbag1 import reader as ros1
from rosbags.rosbag2.storage_mcap import McapReader, Schema
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader

from activemem_agents.camera.bags.files import MCAP, ROS1, SQLITE

_RECORD = struct.Struct("<BQ")
"""An MCAP record begins with its kind and its length."""
_DATA_END = 0x0F
_ROS2_PROFILE = b"\x04\0\0\0ros2"


class Opened(NamedTuple):
    kind: str
    reader: ros1.Reader | McapReader | Sqlite3Reader
    is_cut_short: bool
    is_ros1: bool = False


def _open_ros1(path: Path) -> Opened:
    reader = ros1.Reader(path)
    try:
        reader.open()
    except ros1.ReaderError as error:
        if "index" not in str(error):
            raise
        return Opened("a ROS 1 bag", _salvaged_ros1(path), is_cut_short=True, is_ros1=True)
    return Opened("a ROS 1 bag", reader, is_cut_short=False, is_ros1=True)


def _salvaged_ros1(path: Path) -> ros1.Reader:
    """Each chunk is followed by its own index, so only those with a new connection need be decompressed."""
    reader, size = ros1.Reader(path), path.stat().st_size
    file = reader.bio = path.open("rb")
    file.readline()
    indexes: dict[int, list[ros1.IndexData]] = defaultdict(list)
    connections: dict[int, Connection] = {}
    chunk_at = 0
    with suppress(ros1.ReaderError):
        while True:
            start, header, length = file.tell(), ros1.Header.read(file), ros1.read_uint32(file)
            if (end := file.tell() + length) > size:
                break
            file.seek(start)
            if header.get_uint8("op") == ros1.RecordType.CHUNK:
                chunk_at, reader.chunks[start] = start, reader.read_chunk()
            elif header.get_uint8("op") == ros1.RecordType.IDXDATA:
                reader.read_index_data(chunk_at, indexes)
                if header.get_uint32("conn") not in connections:
                    connections |= _connections_in(reader, reader.chunks[chunk_at])
            file.seek(end)
    reader.indexes = {number: sorted(index) for number, index in indexes.items()}
    reader.connections = [each._replace(msgcount=len(indexes[number])) for number, each in connections.items()]
    reader.chunk_infos = [ros1.ChunkInfo(0, each[0].time, each[-1].time, {}) for each in reader.indexes.values()]
    return reader


def _connections_in(reader: ros1.Reader, chunk: ros1.Chunk) -> dict[int, Connection]:
    assert reader.bio
    reader.bio.seek(chunk.datapos)
    inner, found = ros1.Reader(reader.path), []
    records = inner.bio = BytesIO(chunk.decompressor(reader.bio.read(chunk.datasize)))
    while (start := records.tell()) < len(records.getbuffer()):
        if ros1.Header.read(records).get_uint8("op") == ros1.RecordType.CONNECTION:
            records.seek(start)
            found.append(inner.read_connection())
        else:
            records.seek(ros1.read_uint32(records), os.SEEK_CUR)
    return {each.id: each for each in found}


class _WithoutEncodings(dict[int, Schema]):
    def __setitem__(self, number: int, schema: Schema) -> None:
        super().__setitem__(number, schema._replace(encoding=""))


def _open_mcap(path: Path) -> Opened:
    reader = McapReader(path)
    reader.schemas = _WithoutEncodings()
    with path.open("rb") as file:
        is_ros2 = file.read(64).startswith(_ROS2_PROFILE, len(MCAP) + _RECORD.size)
        is_whole = file.seek(-len(MCAP), os.SEEK_END) > 0 and file.read() == MCAP
    if is_whole and is_ros2:
        reader.open()
    else:
        _scan_mcap(reader, path)
    encodings = {channel.message_encoding for channel in reader.channels.values()}
    return Opened(f"a ROS {1 if 'ros1' in encodings else 2} bag (MCAP)", reader, not is_whole, "ros1" in encodings)


def _scan_mcap(reader: McapReader, path: Path) -> None:
    size, end = path.stat().st_size, len(MCAP)
    reader.bio = path.open("rb")
    while reader.bio.seek(end) + _RECORD.size <= size:
        kind, length = _RECORD.unpack(reader.bio.read(_RECORD.size))
        if not 0 < kind < _DATA_END or end + _RECORD.size + length > size:
            break
        end += _RECORD.size + length
    reader.data_start, reader.data_end = len(MCAP), end
    reader.meta_scan()
    found = reader.statistics
    assert found
    reader.connections = [each._replace(msgcount=found.channel_message_counts[each.id]) for each in reader.connections]
    reader.metadata = reader.metadata._replace(start_time=found.start_time, end_time=found.end_time)


class _Database(Sqlite3Reader):
    def _open(self) -> None:
        assert self.dbconn
        ask = self.dbconn.execute
        counts = dict(ask("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
        undefined, cdr = MessageDefinition(MessageDefinitionFormat.NONE, ""), ConnectionExtRosbag2("cdr", [])
        self.connections = [
            Connection(number, name, kind, undefined, "", counts.get(number, 0), cdr, self)
            for number, name, kind in ask("SELECT id, name, type FROM topics WHERE serialization_format = 'cdr'")
        ]
        start, end = (ask(f"SELECT {edge}(timestamp) FROM messages").get or 0 for edge in ("min", "max"))
        self.metadata = self.metadata._replace(start_time=start, end_time=end)


def _open_sqlite(path: Path) -> Opened:
    reader = _Database(Path(quote(os.fsencode(path.resolve()), safe="/\\:")))  # it puts the path into a URI as it is
    reader.open()
    log = path.with_name(f"{path.name}-wal")
    return Opened("a ROS 2 bag (SQLite)", reader, log.exists() and log.stat().st_size > 0)


OPENERS = {ROS1: _open_ros1, MCAP: _open_mcap, SQLITE: _open_sqlite}
"""By a file's first bytes."""
