"""Public rule sets. `make ids-rules` compares all their enforced rules with Suricata, at every split."""

import os
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path
from random import Random

import pytest

from flowkeel.ids.compiler import Sources, compile_rules
from flowkeel.ids.headers import Variables
from flowkeel.ids.scan import scanned
from flowkeel.ids.tokens import Format
from flowkeel.rules.sources import Source

from .conversations import VARIABLES, by_conversation, run_suricata, suricata_program, write_conversations
from .samples import Addresses, samples_for

STRIDE = int(os.environ.get("SPLIT_STRIDE", "100"))
"""Only every so many samples are split."""


@pytest.fixture(scope="module")
def compilation(root):
    folder = Path(os.environ.get("FLOWKEEL_IDS_RULES", root / "../shared/data/ids"))
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent; set FLOWKEEL_IDS_RULES to a folder of Snort rules")
    return compile_rules(Sources([*map(Source.read, sorted(folder.glob("*.rules")))]), Format(), VARIABLES)


def test_four_in_five_http_rules_are_enforced(compilation):
    http = compilation.document()["http"]
    assert http["exact"] + http["probable_cause"] >= 0.8 * http["total"] > 0


def test_alerts_are_suricata_s_at_every_split(compilation, tmp_path):
    suricata_program()
    rulings = compilation.enforced(probable_cause=True)
    texts = {file: Path(file).read_bytes().split(b"\n") for file in {each.rule.file for each in rulings}}
    (tmp_path / "all.rules").write_bytes(
        b"\n".join(texts[each.rule.file][each.rule.line - 1] for each in rulings)
    )

    random, addresses = Random(1), Addresses(Variables(VARIABLES))
    samples, repeats = [], []
    for rule in (each.rule for each in rulings):
        side, made = samples_for(rule, random)
        samples += [(addresses.place(each, rule.header, side), rule, side) for each in made]
        group = [addresses.place(made[0], rule.header, side)]
        for _ in range(min(2 * rule.threshold.count, 100) if rule.threshold else 0):
            group.append(addresses.place(made[0], rule.header, side, same_hosts_as=group[0]))
        repeats += group

    whole = [conversation for conversation, _, _ in samples] + repeats
    expected, said = run_suricata(tmp_path, write_conversations(tmp_path / "whole.pcap", whole), "all.rules")
    refused = {int(sid) for sid in re.findall(r"error parsing signature.*?\bsid: ?(\d+)", said)}
    fired = {sid for sids in expected.values() for sid in sids}
    missed = sum(rule.sid not in expected[conversation.ends] for conversation, rule, _ in samples)
    print(f"\n{len(rulings)} rules, {len(refused)} refused by Suricata, {len(fired)} seen to match")
    print(f"{len(whole)} conversations, of which {missed} are near misses")
    assert len(fired) > 0.85 * len(rulings)
    assert len(refused) < 0.03 * len(rulings)

    def differences(pairs):
        capture = write_conversations(tmp_path / "ours.pcap", (ours for ours, _ in pairs))
        with scanned(capture, rulings, compilation) as (alerts, _):
            found = by_conversation(alerts.read_text())
        compared = ((ours, {*found[ours.ends]} - refused, {*expected[model.ends]}) for ours, model in pairs)
        return [(got - wanted, wanted - got, ours) for ours, got, wanted in compared if got != wanted]

    wrong = differences([(each, each) for each in whole])
    assert not wrong, f"{len(wrong)} differ:\n" + "\n".join(map(str, wrong[:60]))

    # The splits of one sample may have to share a host, whose alerts a threshold would count together.
    rules = tmp_path / "all.rules"
    rules.write_bytes(re.sub(rb"\b(threshold|detection_filter) ?:[^;]*;", b"", rules.read_bytes()))
    expected, _ = run_suricata(tmp_path, tmp_path / "whole.pcap", "all.rules")
    rulings = [replace(each, rule=replace(each.rule, threshold=None)) for each in rulings]
    splits = (
        (addresses.place(split, rule.header, side), conversation)
        for conversation, rule, side in samples[::STRIDE]
        for split in conversation.splits(side)
    )
    count = 0
    while some := list(islice(splits, 40_000)):
        wrong += differences(some)
        count += len(some)
    print(f"{count} split conversations")
    assert not wrong, f"{len(wrong)} differ:\n" + "\n".join(map(str, wrong[:60]))
