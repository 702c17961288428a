"""The lit tests, which look at what the pass says and at the code that it makes."""

import re
import subprocess
import sys
from pathlib import Path

SUITE = Path(__file__).with_name("lit")


def test_lit(compiler, root, tmp_path, monkeypatch):
    tools = Path(re.search(r"^CLANG := (.*)", (root / "config.mk").read_text(), re.MULTILINE)[1]).parent
    lit = tools.parent / "build/utils/lit/lit.py"
    monkeypatch.setenv("PATH", str(tools), prepend=":")
    command = [sys.executable, lit] if lit.exists() else ["lit"]
    command += ["-v", f"-Dcompiler={compiler} --click bundled", f"-Dscratch={tmp_path}", SUITE]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"Passed: {len([*SUITE.glob('*.cpp')])}" in result.stdout
