import io
import wave
from types import SimpleNamespace

import numpy as np
import pytest

from activemem import Blob
from activemem_agents.speech.agent import Speech
from activemem_agents.speech.audio import RATE_HZ, read_wav
from activemem_agents.speech.lexicon import LexiconEntry, expand
from activemem_agents.speech.recognizer import MODEL_VARIABLE, Recognizer, SpeechError
from activemem_schemas.errors import InputError
from activemem_schemas.kinds.speech import Phrase, Utterance

WORDS = ["one", "six", "seven", "nine", "cup", "show the map"]


def wav(samples, rate_hz=RATE_HZ, width=2):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((samples.shape[1] if samples.ndim > 1 else 1, width, rate_hz, 0, "NONE", ""))
        writer.writeframes((samples * 32767).astype("<i2").tobytes())
    return file.getvalue()


@pytest.fixture(scope="module")
def recognizer():
    try:
        return Recognizer.load()
    except SpeechError as error:
        pytest.skip(str(error))


@pytest.fixture
def said(data):
    return lambda digit: (data / f"speech/fsdd/{digit}_jackson_0.wav").read_bytes()


def test_stereo_at_another_rate_is_read_as_the_same_tone():
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(44_100) / 44_100)
    samples = read_wav(wav(np.column_stack([tone, tone]), 44_100))
    assert len(samples) == RATE_HZ
    assert np.abs(np.fft.rfft(samples)).argmax() == 440


@pytest.mark.parametrize(
    ("audio", "cause"),
    [(b"", "not a PCM WAV"), (wav(np.zeros(99), width=1), "8 bits"), (wav(np.zeros(20 * RATE_HZ)), "lasts 20 s")],
    ids=["empty", "narrow", "long"],
)
def test_unusable_audio_is_refused_with_the_cause(audio, cause):
    with pytest.raises(InputError, match=cause):
        read_wav(audio)


def test_a_slot_is_filled_with_each_label():
    assert expand(["cancel", "find {label}"], ["cup", "box 2"]) == [
        LexiconEntry("cancel"),
        LexiconEntry("find {label}", "box 2"),
        LexiconEntry("find {label}", "cup"),
    ]
    assert {" box two", " Box 2"} <= expand([], ["box 2"])[0].spellings()


def test_a_folder_without_the_model_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path))
    with pytest.raises(SpeechError, match="has no model.safetensors"):
        Recognizer.load()


@pytest.mark.parametrize(("digit", "word"), [(1, "one"), (9, "nine")])
def test_a_word_is_accepted_only_if_it_is_in_the_lexicon(recognizer, said, digit, word):
    samples = read_wav(said(digit))
    heard = recognizer.recognize(samples, expand(WORDS, []))
    assert heard.accepted and heard.best == LexiconEntry(word)
    assert not recognizer.recognize(samples, expand(["stapler", "show the map"], [])).plausible


def test_a_poor_fit_is_only_offered_as_a_guess(recognizer, data):
    samples = read_wav((data / "speech/fsdd/3_nicolas_0.wav").read_bytes())  # dictated as "Please"
    heard = recognizer.recognize(samples, expand(["three", "cup"], []))
    assert heard.best == LexiconEntry("three") and heard.plausible and not heard.accepted


@pytest.mark.parametrize(
    ("written", "kept"),
    [("At 9.30? Yes.", "At 9.30"), ("At 3 p.m. yesterday. So.", "At 3 p.m. yesterday"), ("At 9. Thanks.", "At 9")],
)
def test_dictation_ends_with_the_first_sentence_and_not_within_a_time(recognizer, monkeypatch, written, kept):
    tokens = recognizer._tokenizer.encode(f" {written}", add_special_tokens=False).ids

    def after(count):
        return SimpleNamespace(count=count, next_token=np.where(np.arange(60_000) == tokens[count], 0, -20)[None])

    monkeypatch.setattr(recognizer._model, "extend", lambda decoding, *_: after(decoding.count + 1))
    assert recognizer._dictate(after(0))[0] == kept


def test_silence_and_noise_are_no_command(recognizer):
    for level in (0, 0.1):
        samples = np.random.default_rng(0).normal(0, level, RATE_HZ).astype(np.float32)
        assert not recognizer.recognize(samples, expand(WORDS, [])).plausible


async def test_the_agent_answers_each_utterance_and_keeps_nothing(recognizer, said, memory, run_agent):
    await run_agent(Speech)
    revision = (await memory.status()).revision
    phrases = [Phrase(text=word) for word in WORDS]
    async with memory.subscribe("/transcript") as subscription:
        events = aiter(subscription)
        await memory.insert(Utterance(audio=Blob.of(b"not audio")))
        assert "WAV" in (await anext(events)).document.error
        written = await memory.insert(Utterance(audio=Blob.of(said(9)), phrase=phrases))
        transcript = (await anext(events)).document
    assert (transcript.utterance, transcript.phrase) == (written.id, "nine")
    assert (await memory.status()).revision == revision
