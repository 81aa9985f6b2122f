from tests.classification.conftest import command, csv_of, folder  # noqa: F401
