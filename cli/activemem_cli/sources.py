"""How the commands that open a camera describe it."""

SOURCE_HELP = (
    "A webcam's number, a video, a recording's folder, or a stream's URL such as rtsp://user@host/path. Leave its "
    "password out: it is asked for, or read from ACTIVEMEM_STREAM_PASSWORD; add _FILE to that name to give a file. "
    "Write {token} for another secret, which is ACTIVEMEM_STREAM_TOKEN."
)
