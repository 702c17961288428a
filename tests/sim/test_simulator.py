"""The simulator: no seed violates an invariant, and every safeguard is needed."""

import re
import subprocess

import pytest

SAFEGUARDS = {
    "chain": ["read-stamps", "epochs", "leases", "tail-retransmission", "reverse-hold"],
    "geo": ["relays", "tombstones", "seat-handover", "commit"],
    "rollback": [
        "vector-clocks",
        "watermarks",
        "tail-probes",
        "first-snapshot",
        "pal-order",
        "logged-values",
    ],
}


@pytest.fixture
def simulate(build):
    def run(*arguments):
        command = [build / "tests" / "sim", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


def test_a_thousand_seeds_hold(simulate):
    result = simulate("--seeds", 1000)
    assert result.returncode == 0, result.stdout
    packets, failovers, moves = map(int, re.findall(r"(\d+) (?:packets|failovers|planned)", result.stdout))
    assert min(failovers, moves) > 1000
    assert packets > 100_000


def test_rollback_holds_through_lost_pals_and_crashes_in_recovery(simulate):
    result = simulate("--mode", "rollback", "--seeds", 400)
    assert result.returncode == 0, result.stdout
    counts = {what: int(count) for count, what in re.findall(r"(\d+) ([a-zA-Z ]+)", result.stdout)}
    assert counts["packets released"] > 100_000
    assert counts["duplicates suppressed"] > 10_000
    for fault in (
        "restoring",
        "replaying",
        "snapshotting",
        "batches cut short by lost PALs",
        "logger crashes",
    ):
        assert counts[fault] > 40, fault


def test_instances_converge_through_every_kind_of_fault(simulate):
    result = simulate("--mode", "geo", "--seeds", 300)
    assert result.returncode == 0, result.stdout
    counts = {what: int(count) for count, what in re.findall(r"(\d+) ([a-zA-Z ]+)", result.stdout)}
    for kind in ("deletions", "crashes", "failovers", "joins", "leaves", "partitions", "snapshots"):
        assert counts[kind] > 100, kind


@pytest.mark.parametrize("seed", [1220, 1858, 2663, 3465, 5231, 6016])
def test_instances_converge_where_forgotten_deletions_and_borrowed_counts_meet(simulate, seed):
    result = simulate("--mode", "geo", "--first", seed)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("mode", "safeguard"), [(mode, name) for mode, names in SAFEGUARDS.items() for name in names]
)
def test_a_missing_safeguard_is_caught_and_its_seed_replays(simulate, mode, safeguard):
    result = simulate("--mode", mode, "--seeds", 1000, "--without", safeguard)
    assert result.returncode == 1
    violation, replay = result.stdout.splitlines()

    again = simulate(*replay.split()[2:])
    assert again.returncode == 1
    assert violation in again.stdout.splitlines()

    seed = re.match(r"seed (\d+):", violation)[1]
    assert simulate("--mode", mode, "--first", seed).returncode == 0


def test_a_duplicate_frame_is_refused_after_its_sender_is_admitted_again(simulate):
    result = simulate("--first", 9894)
    assert result.returncode == 0, result.stdout
