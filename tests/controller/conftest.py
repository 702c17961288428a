import os
import subprocess
import sys

import pytest


@pytest.fixture
def flowkeel(tmp_path):
    """Runs the command, out of sight of any lab or controller that the developer has running."""

    def run(*arguments, **environment):
        inherited = {name: value for name, value in os.environ.items() if name != "FLOWKEEL_API"}
        result = subprocess.run(
            [sys.executable, "-m", "flowkeel", *map(str, arguments)],
            env=inherited | {"FLOWKEEL_LAB": str(tmp_path / "lab")} | environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert "Traceback" not in result.stderr
        assert "internal error" not in result.stderr
        return result

    return run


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
