"""Kills the controller after one step of an operation, then after the next, and so on to the last.

`make check` tries a step or two of each operation. `make controller-kills` tries them all.
"""

import itertools
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from flowkeel.chain.loader import load_chain
from flowkeel.errors import UnavailableError
from flowkeel.lab import machine
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

PARTS = {"create": 1, "replace": 1, "reload": 1, "add": 8, "remove": 2, "failover": 1}
"""Into how many tests the sweep of each operation is divided."""
SAMPLE = {"create": [5], "replace": [7], "reload": [7], "add": [21], "remove": [1], "failover": [1, 2]}
EVERY_STEP = bool(os.environ.get("EVERY_STEP"))


class Rig:
    """A lab with a mortal controller. Each operation has `before_…`, which sets the scene for it."""

    def __init__(self, lab, directory, eventually):
        self.lab, self.eventually = lab, eventually
        self.file, self.fuse = directory / "chain.yaml", directory / "fuse"
        self.chain = json.loads(self.file.read_text())
        self.victim = None
        (pid,) = lab.processes("controller")
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
        mortal = str(Path(__file__).with_name("mortal.py"))
        self.command = [sys.executable, "-P", mortal, str(self.fuse), *words[words.index("controller") :]]
        machine.kill_and_wait([pid])
        self.restart()

    def restart(self):
        machine.start_daemon(self.lab.state, "controller", self.command)
        self.lab.wait_ready(without=[self.victim] if self.victim else [])

    def kill_after(self, step, operation):
        """The name of that step, or None if the operation has fewer."""
        getattr(self, f"before_{operation}")()
        self.eventually(self.at_rest)
        self.fuse.with_suffix(".new").write_text(str(step))
        self.fuse.with_suffix(".new").rename(self.fuse)
        with suppress(UnavailableError):
            getattr(self, operation)()
        self.eventually(lambda: not self.lab.processes("controller") or self.at_rest())
        self.lab.freeze("controller")  # So that it takes no step while the fuse is taken out.
        blown = self.fuse.with_suffix(".blown")
        if not blown.exists():
            self.fuse.unlink()
            self.lab.thaw("controller")
            return None
        name = blown.read_text()
        blown.unlink()
        machine.kill_and_wait(self.lab.processes("controller"))
        return name

    def at_rest(self):
        """Every chain is protected, and every live node runs one admitted router of each, and no other."""
        with suppress(UnavailableError):
            chains, nodes = self.lab.api.chains(), set(self.lab.nodes) - {self.victim}
            routers = [list(self.lab.state.directory.glob(f"hosts/{node}/routers/*")) for node in nodes]
            whole = all(c.ready and not c.move and c.nodes == nodes for c in chains)
            return whole and all(len(found) == len(chains) for found in routers)

    def apply(self, discard_state=False, **changes):
        self.file.write_text(json.dumps(self.chain | changes))
        bundle = load_chain(self.file).bundle
        status = self.lab.api.apply(bundle, discard_state=discard_state).chain
        assert [function.name for function in status.functions] == [f.name for f in bundle.chain.functions]

    # A chain's first revision has no connections, and a replacement breaks them. So these two are of a second
    # chain on the same nodes.

    def second(self, capacity):
        self.apply(
            discard_state=True,
            name="second",
            inside={"interface": "lan", "address": "198.18.1.253/24"},
            outside={"interface": "wan", "address": "198.18.2.253/24"},
            functions=[{"name": "mon", "type": "monitor", "capacity": capacity}],
        )

    def before_create(self):
        if len(self.lab.api.chains()) > 1:
            self.lab.api.delete("second")

    def create(self):
        self.second(100)

    def before_replace(self):
        self.second(100)

    def replace(self):
        self.second(200)

    def before_reload(self):
        self.apply()

    def reload(self):
        self.apply(functions=[self.chain["functions"][0] | {"reject_rate": 5}, self.chain["functions"][1]])

    def before_add(self):
        self.apply()

    def add(self):
        self.apply(functions=[{"name": "mon", "type": "monitor", "capacity": 1000}, *self.chain["functions"]])

    def before_remove(self):
        self.add()

    def remove(self):
        self.apply()

    def before_failover(self):
        self.apply()
        if self.victim:
            self.lab.power_on(self.victim)
        self.victim = None

    def failover(self):
        self.victim = self.lab.active("nat")
        self.lab.crash(self.victim)


def cases():
    if not EVERY_STEP:
        return [pytest.param([(name, step) for name in SAMPLE for step in SAMPLE[name]], id="sample")]
    return [
        pytest.param(zip(itertools.repeat(name), itertools.count(part + 1, parts)), id=f"{name}-{part + 1}")
        for name, parts in PARTS.items()
        for part in range(parts)
    ]


@pytest.mark.parametrize("steps", cases())
def test_a_controller_killed_at_any_step_leaves_a_protected_chain(
    steps, relaxed, tmp_path, intact, eventually
):
    lab = relaxed("fw", "nat", nodes=["n1", "n2", "n3"])
    rig, kills = Rig(lab, tmp_path, eventually), 0
    with Traffic(lab, connections=20) as traffic:
        for operation, step in steps:
            if (name := rig.kill_after(step, operation)) is None:
                assert EVERY_STEP, f"{operation} has no step {step}"
                break
            print(f"{operation}: killed after step {step}, {name}")
            kills += 1
            # A dead node's traffic waits for a controller, as may that of a layout that only some nodes have.
            if operation != "failover" and not (name == "layout" and operation in ("add", "remove")):
                intact(traffic)
            rig.restart()
            eventually(rig.at_rest)
            intact(traffic)
            assert not any(function.state_lost for function in lab.status().functions)
            if operation != "failover":
                getattr(rig, operation)()  # Whether it was undone or finished, asking again succeeds.
        intact(traffic)
    assert kills
    assert lab.api.verify("edge").safe
