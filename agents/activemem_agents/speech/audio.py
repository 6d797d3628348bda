"""From a WAV file to the spectrogram that Whisper reads."""

import io
import wave
from functools import cache

import numpy as np
from numpy.typing import NDArray

from activemem_schemas.errors import InputError

Floats = NDArray[np.float32]

RATE_HZ = 16_000
LONGEST_S = 15
_WINDOW = 400
_HOP = 160
FRAMES_PER_S = RATE_HZ // _HOP


def read_wav(data: bytes) -> Floats:
    """Mono samples at `RATE_HZ`, within -1 and 1."""
    try:
        with wave.open(io.BytesIO(data)) as file:
            channels, width, rate_hz = file.getnchannels(), file.getsampwidth(), file.getframerate()
            frames = file.readframes(file.getnframes())
    except (wave.Error, EOFError) as error:
        raise InputError(f"the audio is not a PCM WAV file ({error or 'it ends too early'})") from None
    if width != 2 or not 8_000 <= rate_hz <= 192_000:
        raise InputError(f"the audio has {8 * width} bits at {rate_hz} Hz; record 16 bits at 8 to 192 kHz")
    count = len(frames) // (2 * channels)
    if count > LONGEST_S * rate_hz:
        raise InputError(f"the audio lasts {count / rate_hz:.0f} s; a label or command takes at most {LONGEST_S} s")
    samples = np.frombuffer(frames, "<i2", count * channels).reshape(-1, channels).mean(axis=1) / 32768
    if rate_hz != RATE_HZ and count:
        from scipy.signal import resample_poly

        samples = resample_poly(samples, RATE_HZ, rate_hz)
    return np.asarray(samples, np.float32)


@cache
def _mel_filters(bands: int) -> Floats:
    """Slaney's filters: evenly spaced up to 1 kHz (15 mel), logarithmic above, each with unit area."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE_HZ / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))[:, None]
    hertz = np.fft.rfftfreq(_WINDOW, 1 / RATE_HZ)
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.maximum(0, np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre)))
    return np.asarray(triangles * 2 / (high - low), np.float32)


def log_mel(samples: Floats, frames: int, bands: int) -> Floats:
    """`frames` x `bands`, with silence after the samples."""
    padded = np.pad(np.pad(samples, (0, frames * _HOP - len(samples))), _WINDOW // 2, mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::_HOP][:frames]
    power = np.abs(np.fft.rfft(windows * np.hanning(_WINDOW + 1)[:-1])) ** 2
    level = np.log10(np.maximum(power @ _mel_filters(bands).T, 1e-10))
    return np.asarray((np.maximum(level, level.max() - 8) + 4) / 4, np.float32)
