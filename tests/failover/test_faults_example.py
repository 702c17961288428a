"""The manual's example of a user's own failover test."""

import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.failover


def test_the_example_in_the_manual_passes_as_printed(root, tmp_path):
    section = (root / "docs/lab.md").read_text().partition("## Testing your own chain")[2]
    example = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    assert len(example.splitlines()) <= 10
    # Outside the checkout, so that it has the installed plugin and none of this suite's fixtures.
    (tmp_path / "test_mine.py").write_text(example)
    (tmp_path / "conf").symlink_to(root / "conf")
    command = [sys.executable, "-m", "pytest", "-rs", "--basetemp", tmp_path / "t", "test_mine.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
    if "1 skipped" in result.stdout:
        pytest.skip(result.stdout)
    assert (result.returncode, "1 passed" in result.stdout) == (0, True), result.stdout
