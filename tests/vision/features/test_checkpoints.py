"""Where the networks' weights come from."""

import asyncio

import numpy as np
import pytest

from activemem_vision.features.networks import checkpoints, embedding, meanings, proposals
from activemem_vision.features.networks.sessions import Session
from tests.harness import until

CHECKPOINTS = embedding.CHECKPOINT, proposals.CHECKPOINT, meanings.CHECKPOINT
EACH = pytest.mark.parametrize("checkpoint", CHECKPOINTS, ids=lambda each: each.title)


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoints, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture
def requests(monkeypatch):
    """What is asked of the hub, which cannot be reached."""
    asked = []

    def offline(repository, file, **options):
        asked.append((repository, options))
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    return asked


@EACH
@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize(("contents", "cause"), [(None, "holds no model.safetensors"), (b"junk", "not hold the model")])
def test_a_named_folder_without_the_model_is_explained(checkpoint, monkeypatch, tmp_path, contents, cause):
    monkeypatch.setenv(checkpoint.variable, str(tmp_path))
    for file in checkpoint.files if contents else ():
        (tmp_path / file).write_bytes(contents)
    with pytest.raises(checkpoints.NetworkError, match=cause):
        checkpoint.load()
    assert not list(tmp_path.rglob("checksum"))


@EACH
@pytest.mark.usefixtures("empty_cache")
def test_the_download_is_pinned_and_its_failure_names_the_offline_route(checkpoint, monkeypatch, requests):
    monkeypatch.delenv(checkpoint.variable, raising=False)
    with pytest.raises(checkpoints.NetworkError, match=checkpoint.variable):
        checkpoint.load()
    ((repository, options),) = requests
    assert (repository, len(options["revision"])) == (checkpoint.repository, 40)


@EACH
def test_the_hub_is_not_asked_again(checkpoint, request):
    digest, _ = checkpoint.load()
    requests = request.getfixturevalue("requests")
    assert (checkpoint.load()[0], requests) == (digest, [])


def test_a_network_is_closed_when_idle_and_gives_the_same_when_opened_again():
    shared = embedding.CHECKPOINT.load()[1]["graph"]
    assert embedding.CHECKPOINT.load()[1]["graph"] is shared
    session, random = Session(shared.source, idle_s=0.01), np.random.default_rng(0)
    given = {name: random.random((1, 4, width), np.float32) for name, width in (("patches", 588), ("positions", 384))}
    first = session.run(given)
    asyncio.run(until(lambda: not session.is_open))
    assert np.array_equal(session.run(given)[0], first[0])


def test_a_conversion_that_is_damaged_or_deleted_is_made_again(monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoints, "user_cache_path", lambda _: tmp_path)
    _, arrays = embedding.CHECKPOINT.load()
    (weights,) = tmp_path.rglob("*.weights")
    whole = weights.read_bytes()
    weights.write_bytes(bytes(len(whole)))
    embedding.CHECKPOINT.load()
    assert weights.read_bytes() == whole
    weights.unlink()
    assert arrays["graph"].source().with_suffix(".weights").read_bytes() == whole
