import pytest

from worldtrace.model.classification.labels import parse_classes, read_label_file
from worldtrace.schemas.errors import UserError


@pytest.mark.parametrize(
    "text",
    [
        "source_id,label\n007,bus\nb,light rail\n",
        '\ufeffMy trips\r\n\r\n"Source ID";"Kind";\r\n007; Bus ;\r\n;;\r\nb;"Light  rail";\r\nc;;\r\n',
        "note\tclass\tsource_id\nx\tBUS\t007\n\tlight rail\tb\ny\tbus\t007",
    ],
)
def test_a_label_file_is_read_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "labels.csv").write_bytes(text.encode())
    assert read_label_file(str(path)) == ("source_id", {"007": "bus", "b": "light rail"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id,label\n1,bus", "needs a header"),
        (b"", "needs a header"),
        (b"source_id,label\n1,bus\n1,car", "labels 1 both 'bus' and 'car'"),
        (b"source_id,label\n1,v\xe9lo", "not UTF-8"),
    ],
)
def test_an_unclear_label_file_is_refused(tmp_path, content, message):
    (path := tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_label_file(str(path))


def test_classes_join_labels():
    assert parse_classes("Walk, road = car+Taxi") == {"road": ["car", "taxi"], "walk": ["walk"]}
    for text in ("walk", "walk,road=walk+car", "walk,=car"):
        with pytest.raises(UserError, match="two or more, each label once"):
            parse_classes(text)
