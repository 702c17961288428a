"""Builds the driver and the compiler pass, and puts them in the wheel."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PROGRAMS = ("flowkeel-click", "flowkeel-dpi", "flowkeel-c++")


class NativeParts(BuildHookInterface):  # type: ignore[type-arg]  # Its parameters differ by version.
    _stage: Path | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # make calls pip for the Python package alone: editable in a checkout, and whole in `make install`.
        if version == "editable" or os.environ.get("FLOWKEEL_PYTHON_ONLY"):
            return
        root = Path(self.root)
        if shutil.which("make") is None:
            raise OSError("make is missing. On Debian 12, run: sudo apt-get install make")
        # configure must see the system's Python, and not the one that pip made for this build.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        subprocess.run(["make", jobs, "driver", "compiler"], cwd=root, env=environment, check=True)

        self._stage = Path(tempfile.mkdtemp(prefix="flowkeel-wheel-"))
        tools = root / "tools/packaging"
        subprocess.run([tools / "native-tree", "build", self._stage / "native"], cwd=root, check=True)
        for name in PROGRAMS:
            build_data["shared_scripts"][str(shutil.copy(tools / "launcher", self._stage / name))] = name
        build_data["shared_data"] |= {
            str(self._stage / "native"): "lib/flowkeel",
            "conf": "share/flowkeel/conf",
            "docs": "share/flowkeel/docs",
        }
        # The programs link to this system's libraries, but to no Python.
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._stage:
            shutil.rmtree(self._stage)
