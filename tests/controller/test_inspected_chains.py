"""The keys of `type: dpi`, with no lab."""

import shutil

import pytest
import yaml

from flowkeel.chain.loader import load_chain
from flowkeel.errors import InputError
from flowkeel.outsourcing.inspection import Inspection


@pytest.fixture
def inspected(root, tmp_path):
    """Loads conf/inspected.yaml, after `change` has had its document."""
    shutil.copytree(root / "conf", tmp_path, dirs_exist_ok=True)

    def load(change=lambda _: None):
        chain = yaml.safe_load((root / "conf/inspected.yaml").read_text())
        change(chain)
        (tmp_path / "inspected.yaml").write_text(yaml.safe_dump(chain))
        return Inspection.of(load_chain(tmp_path / "inspected.yaml", private=True))

    return load


def keys(**values):
    return lambda chain: chain["functions"][0].update(values)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda chain: chain.pop("private"), "only a private chain"),
        (lambda chain: chain["functions"].reverse(), "must be the first function"),
        (lambda chain: chain["protection"].update(mode="rollback"), "say 'mode: chain'"),
        (keys(rules=[], block=[], watermarks=[], cache_mib=0), "it needs 'rules'"),
        (keys(profile="inspected/web.rules"), "has already settled this"),
        (keys(lengths=[4, 17]), "16"),
        (keys(rules="absent.rules"), "absent.rules"),
        (keys(block="inspected/web.rules"), "web.rules:2: expected one site"),
    ],
)
def test_mistakes_are_named(inspected, change, cause):
    with pytest.raises(InputError) as caught:
        inspected(change)
    assert cause in "\n".join([caught.value.message, *map(str, caught.value.problems)])


def test_the_home_network_is_the_inside_unless_it_is_given(inspected):
    assert inspected().source.variables["HOME_NET"] == "[198.18.1.0/24]"
    assert inspected(keys(variables={"HOME_NET": "10.0.0.0/8"})).source.variables["HOME_NET"] == "10.0.0.0/8"


def test_only_a_change_that_matters_is_an_update(inspected, tmp_path):
    first = inspected().digest
    with (tmp_path / "inspected/blocked.txt").open("a") as file:
        file.write("# a remark\n")
    assert inspected().digest == first
    assert first not in {
        inspected(keys(**change)).digest for change in ({"block": []}, {"tokens": "delimiter"})
    }
