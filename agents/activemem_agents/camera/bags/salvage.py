"""Opens the files that a killed recorder or a broken copy leaves, up to their last whole chunk.

The index is at a file's end, and rosbags refuses one without it. Its readers are given what a pass over the file finds.
"""

import os
import struct
from collections import defaultdict
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from rosbags.interfaces import Connection
from rosbags.rosbag1 import reader as ros1
from rosbags.rosbag2.storage_mcap import McapReader

from activemem_agents.camera.bags.files import MCAP

_RECORD = struct.Struct("<BQ")
"""An MCAP record begins with its kind and its length."""
_DATA_END = 0x0F


def has_mcap_footer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.seek(-len(MCAP), os.SEEK_END) > 0 and file.read() == MCAP


def salvaged_mcap(path: Path) -> McapReader:
    reader, size, end = McapReader(path), path.stat().st_size, len(MCAP)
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
    return reader


def salvaged_ros1(path: Path) -> ros1.Reader:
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
