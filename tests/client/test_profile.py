import stat

import pytest

from activemem import InputError, Profile, Unreachable

SAVED = Profile(url="http://127.0.0.1:7421", token="secret")


@pytest.fixture(autouse=True)
def _own_profile(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTIVEMEM_PROFILE", str(tmp_path / "profile.json"))


def test_a_saved_profile_is_found_private_and_not_printed():
    SAVED.save()
    assert Profile.find() == SAVED
    assert stat.S_IMODE(Profile.path().stat().st_mode) == 0o600
    assert "secret" not in repr(SAVED)


def test_the_environment_comes_first(monkeypatch):
    SAVED.save()
    monkeypatch.setenv("ACTIVEMEM_URL", "http://127.0.0.1:9/")
    monkeypatch.setenv("ACTIVEMEM_TOKEN", "other\n")
    assert Profile.find() == Profile(url="http://127.0.0.1:9", token="other")


def test_the_saved_token_is_not_sent_to_another_server():
    SAVED.save()
    with pytest.raises(InputError, match="no token for"):
        Profile.find("http://127.0.0.1:9")


def test_what_is_missing_or_mistyped_is_named():
    with pytest.raises(Unreachable, match="activemem up"):
        Profile.find()
    with pytest.raises(InputError, match="not a server's address"):
        Profile.find("localhost:7420", "token")
    Profile.path().write_text("{")
    with pytest.raises(InputError, match="damaged"):
        Profile.find()


def test_a_profile_from_an_invitation_is_kept_when_another_takes_its_place(monkeypatch):
    first, second = Profile(url="https://first", token="1"), Profile(url="https://second", token="2")
    assert (first.adopt(), first.adopt()) == (None, None)
    kept = second.adopt().rpartition("ACTIVEMEM_PROFILE=")[2]
    assert Profile.saved() == second
    monkeypatch.setenv("ACTIVEMEM_PROFILE", kept)
    assert Profile.saved() == first
