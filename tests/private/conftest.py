import pytest

from flowkeel.private.keys import generate

from ..elements.conftest import bundled, captures, host, upstream
from ..rules.conftest import linux, namespaces, samples

__all__ = ["bundled", "captures", "host", "linux", "namespaces", "samples", "upstream"]


@pytest.fixture
def key(tmp_path):
    generate(tmp_path / "key")
    return tmp_path / "key"
