import itertools

import numpy as np
import pytest

from activemem_agents.context.learning import LabelledExample, learn
from activemem_agents.context.network import NO_PARENT, Inference, Network
from activemem_agents.context.settings import ContextSettings
from activemem_agents.context.verdicts import judge
from activemem_schemas.kinds.scenes import ContextModel

OBJECTS = ["cup", "keyboard", "sharpener", "monitor"]
PRESENT = np.array([[0.736, 0.483], [0.664, 0.788], [0.773, 0.415], [0.518, 0.856]])
FIGURE_3B = Network(
    ["desk", "computer"], np.array([0.482, 0.518]), OBJECTS, np.full(4, NO_PARENT), np.dstack([PRESENT] * 2)
)


def sampled(count, *, twin):
    """From the figure's network, with a fifth object that may follow the cup."""
    random, examples = np.random.default_rng(0), []
    for scene in (random.random(count) > 0.482).astype(int):
        there = (random.random(4) < PRESENT[:, scene]).tolist()
        saucer = there[0] != (random.random() < 0.03) if twin else random.random() < 0.5
        examples.append(
            LabelledExample(FIGURE_3B.scenes[scene], dict(zip(OBJECTS, there, strict=True)) | {"saucer": saucer})
        )
    return examples


@pytest.mark.parametrize(
    ("evidence", "desk", "computer"),
    [
        ({}, 0.482, 0.518),
        ({"cup": True}, 0.482 * 0.736, 0.518 * 0.483),
        ({"cup": True, "monitor": False}, 0.482 * 0.736 * 0.482, 0.518 * 0.483 * 0.144),
        (dict.fromkeys(OBJECTS, True), 0.482 * 0.736 * 0.664 * 0.773 * 0.518, 0.518 * 0.483 * 0.788 * 0.415 * 0.856),
        (dict.fromkeys(OBJECTS, False), 0.482 * 0.264 * 0.336 * 0.227 * 0.482, 0.518 * 0.517 * 0.212 * 0.585 * 0.144),
    ],
)
def test_the_posteriors_of_the_papers_figure_3b(evidence, desk, computer):
    assert Inference(FIGURE_3B, OBJECTS).scenes(evidence)[0] == pytest.approx(desk / (desk + computer))


def test_independent_objects_give_the_papers_tables_and_no_links():
    network = learn(sampled(3000, twin=False)).network
    assert (network.parents == NO_PARENT).all()
    learned = network.present[[network.index[name] for name in OBJECTS], ::-1, 0]
    assert learned == pytest.approx(PRESENT, abs=0.05)


def test_a_link_is_kept_where_held_out_examples_favour_it():
    network = learn(sampled(3000, twin=True)).network
    links = [
        {network.labels[child], network.labels[parent]} for child, parent in enumerate(network.parents) if parent >= 0
    ]
    assert {"cup", "saucer"} in links


def test_whole_lists_are_classified_as_pgmpy_does():
    network = learn(sampled(3000, twin=True)).network
    inference = Inference(network, network.labels)
    for states in itertools.product([False, True], repeat=5):
        evidence = dict(zip(network.labels, states, strict=True))
        listed = [label for label in evidence if evidence[label]]
        assert network.classify([listed])[0] == pytest.approx(inference.scenes(evidence))


def test_an_objects_rate_in_each_scene_sums_out_its_links_as_pgmpy_does():
    network = learn(sampled(3000, twin=True)).network
    for label in network.labels:
        joint = Inference(network, [label]).joint(label, {})
        assert network.rates(label) == pytest.approx(joint[:, 1] / joint.sum(axis=1))


def test_what_was_not_looked_for_is_not_learned_as_absent():
    examples = [LabelledExample("desk", {"cup": True})] * 3 + [LabelledExample("desk", {"pen": True})] * 20
    network = learn(examples).network
    assert network.present[network.index["cup"], 0, 0] > 0.9


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_stored_network_is_xmlbif_that_pgmpy_reads():
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import XMLBIFReader

    learned = learn(sampled(3000, twin=True))
    stored = ContextModel.from_xml(learned.document("imported").to_xml())
    assert Network.from_bif(stored.BIF).present == pytest.approx(learned.network.present)
    theirs = VariableElimination(XMLBIFReader(string=stored.BIF.to_file().decode()).get_model())
    answer = theirs.query(["Scene"], {"saucer": "present", "cup": "absent"}, show_progress=False)
    ours = Inference(learned.network, ["saucer", "cup"]).scenes({"saucer": True, "cup": False})
    assert answer.values == pytest.approx(ours)


def test_context_rerates_only_doubtful_scores_and_ignores_an_objects_own_evidence():
    def scene(**evidence):
        return judge(FIGURE_3B, {"sharpener": True, "monitor": False} | evidence, OBJECTS, None, ContextSettings())

    assert scene().rerate("cup", 0.5) > 0.5 > scene().rerate("keyboard", 0.5)
    assert [scene().rerate("cup", score) for score in (0.1, 0.95)] == [0.1, 0.95]
    assert scene(cup=True).rerate("cup", 0.5) == scene(cup=False).rerate("cup", 0.5) == scene().rerate("cup", 0.5)
