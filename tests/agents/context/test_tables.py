import pytest

from activemem import InputError
from activemem_agents.context.tables import read_rows


def read(tmp_path, data):
    (tmp_path / "t.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return [(row.image, row.scene, row.objects) for row in read_rows(tmp_path / "t.csv")]


@pytest.mark.parametrize(
    "text",
    [
        "image,scene,objects\n007,café,cup|tea pot\nb,,\n",
        "\ufeffImage;Scene;Objects\r\n007;Café;Cup | tea\u00a0pot|\r\nb;;\r\n;;\r\n",
        'My rooms\n\nobjects\tnote\timage\tscene\n"cup|tea pot"\tx\t007\tcafe\u0301\n\t\tb\t',
        "sep=,\rimage, scene, objects,,\r007, café, cup|tea pot,,\rimage,scene,objects\rb,",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [("007", "café", {"cup", "tea pot"}), ("b", None, set())]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        ("a,b,c\n1,2,3", "no header"),
        ("image,scene,objects\n", "no rows"),
        ("image,scene,objects\na,desk,cup,pen", "line 2, has more cells"),
        ('image,scene,objects\na,desk,"cup, pen"', "line 2: put . between"),
        ('image,scene,objects\na,desk,"cup\nb,desk,pen', "line 2, cannot be read"),
        ("image,scene,objects\na,café,cup".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_reason(tmp_path, data, reason):
    with pytest.raises(InputError, match=reason):
        read(tmp_path, data)
