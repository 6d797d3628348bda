"""Spoken digits: scoring a lexicon against matching Whisper's free dictation, and rejecting words outside the lexicon.

python -m benchmarks.speech [DATA_DIR] [--every N]
"""

import argparse
import statistics
import time
from collections import Counter
from pathlib import Path

from activemem_agents.speech.audio import read_wav
from activemem_agents.speech.lexicon import LexiconEntry
from activemem_agents.speech.recognizer import Recognizer

DIGITS = [
    LexiconEntry(word) for word in ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
]
OTHERS = [
    LexiconEntry(word) for word in ("cup", "keys", "phone", "book", "stapler", "teach", "accept", "reject", "cancel")
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--every", type=int, default=1, help="use only each Nth recording")
    options = parser.parse_args()
    files = sorted((options.data / "speech/fsdd").glob("*.wav"))[:: options.every]
    if not files:
        parser.error(f"{options.data}/speech/fsdd holds no recordings named DIGIT_SPEAKER_TAKE.wav")
    recognizer = Recognizer.load()
    counts: Counter[str] = Counter()
    costs_s = []
    for file in files:
        samples, truth = read_wav(file.read_bytes()), DIGITS[int(file.name[0])]
        began = time.process_time()
        heard = recognizer.recognize(samples, DIGITS + OTHERS)
        costs_s.append(time.process_time() - began)
        stray = recognizer.recognize(samples, [each for each in DIGITS + OTHERS if each != truth])
        outcomes = {
            "dictation, matched exactly: right": " " + heard.text.lower() in truth.spellings(),
            "lexicon, best entry: right": heard.best == truth,
            "agent: accepted, right": heard.accepted and heard.best == truth,
            "agent: accepted, wrong": heard.accepted and heard.best != truth,
            "agent: asks back, right": heard.plausible and not heard.accepted and heard.best == truth,
            "agent: asks back, wrong": heard.plausible and not heard.accepted and heard.best != truth,
            "word left out of the lexicon: accepted": stray.accepted,
            "word left out of the lexicon: asks back": stray.plausible and not stray.accepted,
        }
        counts.update({name: int(happened) for name, happened in outcomes.items()})
    print(f"{len(files)} recordings, {len(DIGITS + OTHERS)} entries: {statistics.median(costs_s):.2f} CPU s each")
    for name, count in counts.items():
        print(f"{name:48}{count / len(files):6.1%}")


if __name__ == "__main__":
    main()
