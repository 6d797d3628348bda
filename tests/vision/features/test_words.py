"""The two tokenizers, and the text encoders as they are quantised."""

import numpy as np

from activemem_vision.features.networks import owlvit, proposals, siglip, text


def test_byte_pairs_merge_in_the_order_of_the_vocabulary():
    pieces = ["a", "b", "c</w>", "b</w>", "!</w>", "Ã", "©</w>", "bc</w>", "ab", "abc</w>"]
    vocabulary = {piece: id for id, piece in enumerate(pieces)}
    split = [pieces[id] for id in text.tokenize("ABC  abb! É", vocabulary)]
    assert split == ["abc</w>", "ab", "b</w>", "!</w>", "Ã", "©</w>"]


def test_the_likeliest_pieces_are_chosen_and_strange_letters_are_unknown():
    pieces = {"▁": (5, -1), "▁ke": (6, -2), "ys": (7, -2), "▁key": (8, -2), "s": (9, -1), "▁keys": (10, -4)}
    assert siglip.tokenize(" Keys!  🔑", pieces) == [8, 9, 5, 2]


def test_the_quantised_encoder_agrees_with_the_exact_prompts_of_the_proposer():
    exact = proposals.CHECKPOINT.load()[1]["objects"]
    agreement = np.sum(proposals.load_text_encoder().encode(owlvit.OBJECTS) * exact, axis=1)
    assert np.median(agreement) > 0.99 and agreement.min() > 0.95
