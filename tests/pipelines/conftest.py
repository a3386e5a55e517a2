from tests.cli.conftest import in_empty_folder  # noqa: F401
