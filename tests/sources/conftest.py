import pytest

from tests.sources.samples import items_of, write


@pytest.fixture
def read(tmp_path):
    """The traces and refusals of a file with this content."""
    return lambda content, name="file", **options: items_of(write(tmp_path / name, content), **options)
