"""The chain simulator: no seed violates an invariant, and every safeguard is needed."""

import re
import subprocess

import pytest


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


@pytest.mark.parametrize(
    "safeguard", ["read-stamps", "epochs", "leases", "tail-retransmission", "reverse-hold"]
)
def test_a_missing_safeguard_is_caught_and_its_seed_replays(simulate, safeguard):
    result = simulate("--seeds", 1000, "--without", safeguard)
    assert result.returncode == 1
    violation, replay = result.stdout.splitlines()

    again = simulate(*replay.split()[2:])
    assert again.returncode == 1
    assert violation in again.stdout.splitlines()

    seed = re.match(r"seed (\d+):", violation)[1]
    assert simulate("--first", seed).returncode == 0


def test_a_duplicate_frame_is_refused_after_its_sender_is_admitted_again(simulate):
    result = simulate("--first", 9894)
    assert result.returncode == 0, result.stdout
