from flowkeel.bench.controller import FEW, Deployment
from flowkeel.control.store import Store


def test_a_real_controller_fails_over_the_chains_of_one_simulated_node(tmp_path_factory):
    directory = tmp_path_factory.mktemp("b") / "fleet"
    outcome = Deployment(directory, agents=12, chains=FEW + 5).run()
    assert outcome.milliseconds > 0
    assert outcome.reports_per_second > 0
    store = Store(directory / "store.db")
    evictions = [(entry.chain, entry.node) for entry in store.history(None, 1000) if entry.kind == "evicted"]
    store.close()
    assert sorted(evictions) == [(f"chain{number}", "n0") for number in range(FEW)]
