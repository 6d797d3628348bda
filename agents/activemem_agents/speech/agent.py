"""Answers each utterance with a transcript."""

import asyncio

from activemem import Agent, Event, Tuning, on
from activemem_agents.speech.audio import read_wav
from activemem_agents.speech.lexicon import expand
from activemem_agents.speech.recognizer import Recognizer, SpeechSettings
from activemem_schemas.errors import ActiveMemError
from activemem_schemas.kinds.objects import ObjectModel
from activemem_schemas.kinds.speech import Transcript, Utterance


class Speech(Agent):
    """Recognises spoken labels and commands with Whisper, on this machine."""

    provides = (Transcript,)

    def __init__(self, settings: Tuning[SpeechSettings | None] = None) -> None:
        self.settings = settings or SpeechSettings()

    async def start(self) -> None:
        self._recognizer = await asyncio.to_thread(Recognizer.load, self.settings)

    @on("/utterance")
    async def heard(self, event: Event) -> None:
        if event.gone:
            return
        try:
            transcript = await self._transcribe(event.read(Utterance))
        except ActiveMemError as error:
            transcript = Transcript(utterance=event.id, error=str(error))
        await self.memory.insert(transcript)

    async def _transcribe(self, utterance: Utterance) -> Transcript:
        samples = await asyncio.to_thread(read_wav, await self.memory.read(utterance.audio))
        labels = [model.label for model in await self.memory.find(ObjectModel)]
        lexicon = expand([phrase.text for phrase in utterance.phrase], labels)
        heard = await asyncio.to_thread(self._recognizer.recognize, samples, lexicon)
        transcript = Transcript(utterance=utterance.id, heard=heard.text)
        if not (heard.plausible and heard.best):
            return transcript
        phrase, guess = (heard.best.phrase, None) if heard.accepted else (None, heard.best.phrase)
        return transcript.changed(phrase=phrase, guess=guess, label=heard.best.label, confidence=heard.confidence)
