"""The two pretrained networks of recognition, on onnxruntime."""

from dataclasses import dataclass

from activemem_vision.features.networks.embedding import Embedding, load_embedding
from activemem_vision.features.networks.proposals import Proposer, load_proposer


@dataclass(frozen=True)
class Networks:
    proposer: Proposer
    embedding: Embedding

    @property
    def name(self) -> str:
        """Names the weights by their content: an object's model is of use only under the same name."""
        return f"{self.embedding.name}+{self.proposer.name}"


def load_networks() -> Networks:
    return Networks(embedding=load_embedding(), proposer=load_proposer())
