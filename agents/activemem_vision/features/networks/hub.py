"""The one place that asks the Hugging Face hub for anything."""

import logging
from collections.abc import Sequence
from pathlib import Path

from activemem_schemas.errors import ActiveMemError

log = logging.getLogger(__name__)


class NetworkError(ActiveMemError):
    """A network's weights cannot be fetched or read."""


def fetch(
    repository: str, files: Sequence[str], *, variable: str, revision: str | None = None, size_mb: int | None = None
) -> Path:
    """The folder of these files in the hub's cache. They are fetched, anonymously, only if one is missing.

    `variable` is the one with which a user names a folder instead.
    """
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    # Not by the environment, which is read on import: pgmpy or the user's program may have imported the hub first.
    # This ends hf-xet's transfer reports, and the survey of the user's tools for the user agent.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it would report each of its retries
    try:
        # A download would ask whether a branch has moved, even for a file that it has.
        cached = [try_to_load_from_cache(repository, file, revision=revision) for file in files]
        paths = [path for path in cached if isinstance(path, str)]
        if len(paths) < len(files):
            log.warning("fetching %s (%sonce)", repository, f"{size_mb} MB, " if size_mb else "")
            paths = [hf_hub_download(repository, file, revision=revision, token=False) for file in files]
    except Exception as error:  # the hub's client lets the errors of its HTTP library through
        cause = error if "proxy" in str(error).lower() else type(error).__name__
        raise NetworkError(
            f"cannot download {repository} from the model hub ({cause}); connect to the "
            f"network once, or set {variable} to a folder that holds its {' and '.join(files)}"
        ) from error
    return Path(paths[0]).parent
