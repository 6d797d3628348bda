"""What a network makes of one sub-scene."""

from collections.abc import Collection, Iterable

import numpy as np

from activemem_agents.context.network import Evidence, Inference, Network
from activemem_agents.context.settings import ContextSettings
from activemem_schemas.kinds.scenes import ContextModel, Expectation, Scene, SceneChance

_MOST_CHANCES = 5


def preferred(
    stored: Iterable[ContextModel], plane: str | None = None, camera: str | None = None
) -> ContextModel | None:
    """The user's own labels win as soon as there are two scenes to tell apart, and a sub-scene's own most of all."""
    models = {
        each.name: each for each in stored if each.name != "local" or (each.plane, each.camera) == (plane, camera)
    }
    taught = models.get("local") or models.get("taught")
    if taught and any(len(each.OUTCOME) > 1 for each in taught.BIF.NETWORK.VARIABLE[:1]):
        return taught
    return models.get("imported") or taught


def judge(
    network: Network,
    evidence: Evidence,
    labels: Collection[str],
    labelled: str | None,
    settings: ContextSettings,
    general: Network | None = None,
) -> Scene:
    """The scene that the evidence suggests, and what to expect of `labels`, each apart from its own evidence.

    If `network` is one sub-scene's, `general` is that of all, which says what is usual elsewhere.
    """
    known = sorted(label for label in {*labels, *evidence} if label in network.index)
    inference = Inference(network, known)
    general = general or network
    posterior = inference.scenes(evidence)
    chances = [
        SceneChance(scene=network.scenes[scene], probability=round(float(posterior[scene]), 3))
        for scene in np.argsort(-posterior, kind="stable")[:_MOST_CHANCES]
    ]
    expected = []
    for label in known:
        joint, by_scene = inference.joint(label, evidence), general.rates(label)
        here = joint[network.scenes.index(labelled)] if labelled in network.scenes else joint.sum(axis=0)
        anywhere = float(by_scene @ general.prior)
        factor = (here[1] / here[0]) / (anywhere / (1 - anywhere))
        limit = settings.largest_odds_factor
        expected.append(
            Expectation(
                label=label,
                state="unobserved" if label not in evidence else "present" if evidence[label] else "absent",
                probability=round(float(here[1] / here.sum()), 3),
                odds_factor=round(float(np.clip(factor, 1 / limit, limit)), 3),
                out_of_place=bool(evidence.get(label) and factor < settings.out_of_place_odds and here[1] < here[0]),
                usual_scene=network.scenes[int(by_scene.argmax())],
            )
        )
    best = chances[0]
    return Scene(scene=best.scene, probability=best.probability, labelled=labelled, chances=chances, expected=expected)
