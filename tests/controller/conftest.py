import pytest


@pytest.fixture
def edge(root, tmp_path):
    """Writes a copy of conf/edge.yaml with pieces of its text replaced, and returns its path."""

    def write(*replacements):
        text = (root / "conf/edge.yaml").read_text()
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "edge.rules").write_text("accept outbound\n")
        (tmp_path / "edge.yaml").write_text(text)
        return tmp_path / "edge.yaml"

    return write
