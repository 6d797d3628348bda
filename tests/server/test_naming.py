import pytest

from activemem_server.objects.naming import labels_meant

LABELS = [
    *("white mug", "flower mug", "mug rack", "cup", "tea cup", "my keys", "car keys", "phone charger", "lunch box"),
    *("box 2", "box of tea", "wine glass", "bread knife", "aa battery", "bob's hat", "c++", "杯子", "mouse"),
    *("bin 1 2", "bolt7", "towel (dark blue)", "towel, red"),
]


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("mug", ["flower mug", "white mug"]),
        (" My  MUGS", ["flower mug", "white mug"]),
        ("the white mugs", ["white mug"]),
        ("white-mug", ["white mug"]),
        ("cup", ["cup"]),
        ("the cups", ["cup"]),
        ("key", ["my keys"]),
        ("lunchbox", ["lunch box"]),
        ("boxes", ["box 2", "box of tea", "lunch box"]),
        ("box two", ["box 2"]),
        ("tea box", ["box of tea"]),
        ("knives", ["bread knife"]),
        ("batteries", ["aa battery"]),
        ("mice", ["mouse"]),
        ("bobs hat", ["bob's hat"]),
        ("wine glasses", ["wine glass"]),
        ("my 杯子", ["杯子"]),
        ("bin 1-2", ["bin 1 2"]),
        ("bin 12", []),
        ("bolt", ["bolt7"]),
        ("towel", ["towel (dark blue)", "towel, red"]),
        ("blue towel", ["towel (dark blue)"]),
        ("tea", []),
        ('"my keys"?', ["my keys"]),
        ("white mug.", ["white mug"]),
        *((words, []) for words in ("red mug", "red cup", "white", "phone", "box 3", "ann's hat", "glasses", "c", "-")),
    ],
)
def test_words_stand_for_the_labels_that_say_the_same(words, meant):
    assert labels_meant(words, LABELS) == meant
