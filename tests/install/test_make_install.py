"""`make install` into a staging folder that already has Click's own click-install."""

import os
import subprocess
from pathlib import Path

from .conftest import Server


def test_install_and_uninstall_leave_clicks_commands_alone(root, build, tmp_path):
    def make(goal):
        places = [f"BUILD={os.path.relpath(build, root)}", "PREFIX=/opt/nets", f"DESTDIR={tmp_path}/stage"]
        return subprocess.check_output(["make", "-o", "all", goal, *places], cwd=root, text=True)

    staged = tmp_path / "stage/opt/nets"
    (staged / "bin").mkdir(parents=True)
    (staged / "bin/click-install").write_text("Click's own")
    assert "/opt/nets/bin/click-install is not Flowkeel's" in make("install")
    assert (staged / "bin/click-install").read_text() == "Click's own"

    # As a package manager would, so nothing may depend on where it was staged.
    prefix = staged.rename(tmp_path / "final")
    server = Server(prefix / "bin", tmp_path)
    environment = {name: value for name, value in os.environ.items() if name != "FLOWKEEL_CLICK"}
    try:
        result = server.run("flowkeel-install", "-e", "a :: Idle", env=environment)
        assert result.returncode == 0, result.stderr
        assert server.read("a.class") == "Idle"
        (pid,) = server.routers()
        assert f"{prefix}/lib/flowkeel/lib/libflowkeel.so" in Path(f"/proc/{pid}/maps").read_text()
    finally:
        server.uninstall()
    assert subprocess.check_output([prefix / "bin/flowkeel", "--version"], text=True).startswith("flowkeel ")
    assert (prefix / "include/flowkeel/state.hh").exists()
    assert (prefix / "lib/flowkeel/share/llvm-pass/include").is_dir()
    subprocess.run([prefix / "bin/flowkeel-c++", Path(__file__).with_name("ticker.cc")], check=True)

    unit = (prefix / "lib/systemd/system/flowkeel-agent.service").read_text()
    assert "\nExecStart=/opt/nets/bin/flowkeel agent " in unit
    assert "_FLOWKEEL_COMPLETE" in (prefix / "share/bash-completion/completions/flowkeel").read_text()
    assert '"functions"' in (prefix / "share/flowkeel/chain.schema.json").read_text()
    subprocess.run(
        [prefix / "bin/flowkeel", "validate", prefix / "share/flowkeel/conf/edge.yaml"], check=True
    )

    prefix.rename(staged)
    make("uninstall")
    assert [path.name for path in staged.rglob("*") if not path.is_dir()] == ["click-install"]
