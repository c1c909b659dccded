"""Tables of classes, in the forms that people and their tools write."""

import pytest

from shardmill.convert.segmentation.masks.class_tables import read_classes
from shardmill.formats.errors import FileError
from shardmill.formats.storage.opening import place_of

NAMES, IDS, COLORS = ["sky", "traffic light"], [1, 2], [(0, 0, 255), (250, 170, 30)]
NONE = [None, None]


def read(folder, text, encoding="utf-8"):
    (folder / "classes").write_text(text, encoding)
    return read_classes(place_of(folder / "classes"))


@pytest.mark.parametrize(
    ("text", "ids", "colors"),
    [
        ("sky\r\n\r\ntraffic light\r\n", NONE, NONE),
        ("name\nsky\ntraffic light", NONE, NONE),
        ("1 sky\n2 traffic light", IDS, NONE),
        ("sky 1\ntraffic light 2", IDS, NONE),
        ("# classes\n1: sky\n2: traffic light", IDS, NONE),
        ('sky,1\n"traffic light",2', IDS, NONE),
        ("0 0 255\tsky\n250 170 30\ttraffic light", NONE, COLORS),
        ("1,sky,0,0,255\n2,traffic light,250,170,30", IDS, COLORS),
        (
            "# label:color_rgb:parts:actions\nsky:0,0,255::\ntraffic light:250,170,30::",
            NONE,
            COLORS,
        ),
        ("name, r, g, b\nsky, 0, 0, 255\ntraffic light, 250, 170, 30", NONE, COLORS),
        ("My classes\n\nClass ID;Class;Hex\n1;sky;#0000FF\n2.0;traffic light;faaa1e", IDS, COLORS),
        ('label,name,color\n1,sky,"(0, 0, 255)"\n2,traffic light,250 170 30', IDS, COLORS),
        ("Pixel Value, Class\n1, sky\n2, traffic light", IDS, NONE),
        ('["sky", "traffic light"]', NONE, NONE),
        ('{"id2label": {"1": "sky", "2": "traffic light"}}', IDS, NONE),
        ('{"sky": 1, "traffic light": 2}', IDS, NONE),
        ('{"sky": [0, 0, 255], "traffic light": "#faaa1e"}', NONE, COLORS),
        (
            '{"categories": [{"id": 1, "name": "sky"}, {"id": 2, "name": "traffic light"}]}',
            IDS,
            NONE,
        ),
    ],
)
def test_each_form_gives_the_same_classes(text, ids, colors, tmp_path):
    rows = read(tmp_path, text, "utf-16")
    assert [(row.name, row.id, row.color) for row in rows] == list(
        zip(NAMES, ids, colors, strict=True)
    )


def test_numbers_within_names_are_no_ids(tmp_path):
    rows = read(tmp_path, "background\nzone 2\n747")
    assert [(row.name, row.id) for row in rows] == [
        ("background", None),
        ("zone 2", None),
        ("747", None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no class"),
        ("id,name\n1,sky\n1,sea", "the id 1 twice"),
        ("id,name\n1,sky\n,sea", "sea has no id"),
        ("id,name\n1.5,sky", "the id of sky is 1.5"),
        ("name,r,g,b\nsky,0,0,300", "the colour of sky"),
        ("1 sky\n2 sea\nland", "'land' is unlike the others"),
        ('{"1": "sky", "1": "sea"}', "the key 1 twice"),
        ('{"1": "sky",', "not valid JSON"),
    ],
)
def test_a_faulty_table_is_named(text, message, tmp_path):
    with pytest.raises(FileError, match=message):
        read(tmp_path, text)


def test_a_folder_is_no_table(tmp_path):
    with pytest.raises(FileError, match="--classes takes a file of classes"):
        read_classes(place_of(tmp_path))
