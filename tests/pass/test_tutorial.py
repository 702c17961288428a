"""Follows docs/tutorial.md: writes its files, makes its edit, and runs its commands."""

import os
import re
import shlex
import subprocess

import pytest


@pytest.mark.failover
def test_the_tutorial_works_as_written(root, build, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{build}/bin:{build}/venv/bin", prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_ADDOPTS", f"--basetemp={tmp_path}/t")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (root / "docs/tutorial.md").read_text(), re.M | re.S)
    commands = 0
    for language, text in blocks:
        first, *rest = text.splitlines()
        if language == "console":
            result = subprocess.run(
                shlex.split(first)[1:], cwd=tmp_path, capture_output=True, text=True, check=False
            )
            output = result.stdout + result.stderr
            if "1 skipped" in output:
                pytest.skip("this machine cannot run the lab")
            assert result.returncode == 0, output
            assert [line for line in rest if line not in output] == [], output
            commands += 1
        elif language == "diff":
            source = tmp_path / "tally.cc"
            source.write_text(source.read_text().replace(first[1:], rest[0][1:]))
        else:
            (tmp_path / first.split()[1]).write_text(text)
    assert commands == 3
