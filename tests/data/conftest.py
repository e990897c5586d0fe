import pytest

from neurolcs.data.tables import ReadOptions, read_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes and read it back. Other keywords go to `ReadOptions`."""

    def run(content, name="data.csv", label=None, ignore=(), features=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(
            path, label=label, ignore=ignore, features=features, options=ReadOptions(**options)
        )

    return run
