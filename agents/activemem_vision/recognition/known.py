"""Object models, kept ready for searching."""

import asyncio
import logging

from activemem_schemas.errors import InputError
from activemem_schemas.kinds.objects import ObjectModel
from activemem_vision.features.networks import Networks, load_networks
from activemem_vision.recognition.gallery import Gallery, NamingSettings
from activemem_vision.recognition.models import Model

log = logging.getLogger(__name__)


class KnownObjects:
    def __init__(self, settings: NamingSettings | None = None) -> None:
        self._settings = settings
        self._models: dict[str, tuple[ObjectModel, Model]] = {}
        self._gallery: Gallery | None = None

    def __bool__(self) -> bool:
        return bool(self._models)

    def add(self, document: ObjectModel, features: bytes) -> None:
        try:
            self._models[document.id], self._gallery = (document, Model.from_bytes(features)), None
        except InputError as error:  # it may be meant for another recogniser
            log.warning("%r is left out: %s", document.label, error)

    def discard(self, id: str) -> None:
        if self._models.pop(id, None):
            self._gallery = None

    def __contains__(self, label: str) -> bool:
        return any(document.label == label for document, _ in self._models.values())

    def id_of(self, label: str) -> str:
        return next(id for id, (document, _) in self._models.items() if document.label == label)

    async def ready(self) -> tuple[Networks, Gallery]:
        """This machine's networks, and the models that were made with them."""
        networks = await asyncio.to_thread(load_networks)
        if self._gallery is None:
            usable: dict[str, Model] = {}
            for each, model in self._models.values():
                if each.embedding != networks.name:
                    log.warning("%r was learned with another embedding, and is left out", each.label)
                else:  # a merge leaves two models, until the learning agent has made one of them
                    usable[each.label] = usable[each.label].extended(model) if each.label in usable else model
            self._gallery = Gallery(usable, self._settings)
        return networks, self._gallery
