"""An annotated element on four racing threads, killed at seeded points and restored in fresh processes."""

import os
import random
import shutil
import signal
import subprocess

import pytest

from .race import ABORT, HURRY, LINGER, THREADS, Point, Race, payload


@pytest.fixture(scope="session")
def compiled(root, build, tmp_path_factory):
    """Gives the package for a host's prefix, compiled once."""
    packages = {}

    def package_for(prefix):
        if prefix not in packages:
            package = tmp_path_factory.mktemp("racer") / "racer.uo"
            sources = [root / "tests/elements" / name for name in ("racer.cc", "unguard.cc")]
            command = [build / "bin/flowkeel-c++", "--click", prefix or "bundled", *sources, "-o", package]
            subprocess.run(command, check=True)
            packages[prefix] = package
        return packages[prefix]

    return package_for


@pytest.fixture
def racing(host, compiled):
    shutil.copy(compiled(host.prefix), host.folder)
    return host


def crash_repeatedly(host, points, additions=""):
    """Returns the outcome, the status of each master that went live, and how many died in recovery."""
    dice = random.Random(1)
    masters = []

    def traffic(most):
        return dice.choices([HURRY, LINGER], [4, 1], k=dice.randint(most // 4, most))

    with Race(host, additions) as race:
        race.start()
        for number in range(points):
            point = Point(dice.randint(1, 24), dice.choice([0, 8, 24]), dice.randrange(THREADS))
            snapshot_ms = dice.choice([2, 10, 100])
            # The first has nothing to recover.
            if number > 0 and dice.random() < 0.2:
                race.replace_master(snapshot_ms, point)
            else:
                race.replace_master(snapshot_ms)
                race.offer(traffic(40))
                masters.append(race.drain())
                race.point = point
                race.offer(traffic(120))
            assert race.master.process.wait(30) == -signal.SIGKILL
        in_recovery = points - len(masters)
        race.replace_master()
        masters.append(race.drain())
        return race.finish(), masters, in_recovery


def test_four_racing_threads_survive_200_crashes(racing):
    points = int(os.environ.get("CRASH_POINTS", "200"))
    outcome, masters, in_recovery = crash_repeatedly(racing, points)
    assert outcome.faults() == set()
    assert outcome.logger["logged"] == outcome.sent
    assert {master["diverged"] for master in masters} == {0}
    # A master that dies among the inputs that it runs one at a time is taken to have died of one per shard.
    assert len(outcome.quarantined) <= THREADS * in_recovery

    # The run must have put all that to the test.
    released = list(map(payload, outcome.released))
    assert not any(master["takes_turns"] for master in masters)
    assert max(one.crowd for one in released) == THREADS
    assert sum(payload(one).crowd > 1 for one in outcome.duplicates) > points
    assert len({one.chance for one in released}) > len(released) // 2
    assert len({one.ticks for one in released}) > points // 2
    assert {master["origin"] for master in masters[1:]} == {"snapshot"}
    assert any(master["snapshots"] > 1 for master in masters)
    assert in_recovery > 0


@pytest.mark.parametrize("safeguard", ["order", "values"])
def test_they_do_not_with_part_of_the_journal_off(racing, safeguard):
    outcome, _, _ = crash_repeatedly(racing, 15, f"Unguard({safeguard});")
    assert outcome.faults() >= {"a duplicate differs", "an output is contradicted"}
    originals = {one.number: one for one in map(payload, outcome.released)}
    pairs = [(one, originals[one.number]) for one in map(payload, outcome.duplicates)]
    for field in ("time", "chance"):
        repeated = all(getattr(one, field) == getattr(original, field) for one, original in pairs)
        assert repeated == (safeguard == "order")


@pytest.mark.parametrize("queue", ["", "Queue -> DelayUnqueue(100us) -> Queue ->"], ids=["direct", "delayed"])
def test_a_poison_packet_kills_two_masters_and_not_a_third(racing, queue):
    with Race(racing, queue=queue) as race:
        race.start()
        race.replace_master()
        race.offer([HURRY] * 20)
        race.drain()
        race.offer([ABORT])
        assert race.master.process.wait(30) == -signal.SIGABRT
        race.offer([HURRY] * 20)
        race.replace_master()
        assert race.master.process.wait(30) == -signal.SIGABRT
        race.replace_master()
        race.drain()
        outcome = race.finish()
    assert outcome.faults() == set()
    # Whatever the other shards were running at that moment is under the same suspicion.
    quarantined = [payload(packet).request for packet in outcome.quarantined]
    assert ABORT in quarantined
    assert len(quarantined) <= THREADS
