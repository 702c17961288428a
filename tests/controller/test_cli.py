import json
import subprocess

import pytest


def test_validate_names_file_line_and_cause(flowkeel, edge):
    assert flowkeel("validate", edge().name).stdout == "edge.yaml is valid\n"
    result = flowkeel("validate", edge(("type: nat", "type: nat, prots: 1-2")).name, "--json")
    assert result.returncode == 2
    assert result.stderr.startswith("edge.yaml:9: functions[2]: unknown key 'prots'; did you mean 'ports'?\n")
    assert json.loads(result.stdout)["error"]["problems"][0]["line"] == 9


def test_validate_takes_a_graph(flowkeel, tmp_path):
    (tmp_path / "a.click").write_text("FromDevice(absent0)\n -> Discard;\n")
    assert flowkeel("validate", "a.click").returncode == 0
    (tmp_path / "a.click").write_text("FromDevice(absent0)\n -> Discardd;\n")
    result = flowkeel("validate", "a.click")
    assert result.returncode == 2
    assert result.stderr.startswith("a.click:2: ")


def test_a_rendered_directory_is_complete(flowkeel, root, tmp_path, driver):
    assert flowkeel("render", root / "conf/custom.yaml", "--node", "x7", "--output", "out").returncode == 0
    assert "NODE x7" in (tmp_path / "out/router.click").read_text()
    assert (
        subprocess.run([driver, "--check", "router.click"], cwd=tmp_path / "out", check=False).returncode == 0
    )


@pytest.mark.parametrize(
    ("arguments", "environment", "status", "message"),
    [
        (["validate", "absent.yaml"], {}, 2, "No such file"),
        (["validate", "absent.click"], {}, 2, "No such file"),
        (["frobnicate"], {}, 2, "No such command"),
        (["status"], {}, 1, "no controller"),
        (["status"], {"FLOWKEEL_API": "nonsense"}, 2, "neither HOST:PORT nor unix:PATH"),
        (["status"], {"FLOWKEEL_API": "unix:absent", "FLOWKEEL_TOKEN_FILE": "token"}, 1, "cannot reach"),
        (["switchover", "edge", "fw", "n2"], {}, 2, "expected [CHAIN] FUNCTION"),
        (["agent", "--threads", "0"], {}, 2, "--threads"),
        (["lab", "crash", "n1"], {}, 1, "no lab is running"),
        (["lab", "down"], {}, 0, "no lab is running"),
        (
            ["status"],
            {"FLOWKEEL_API": "http://198.18.0.1:80", "FLOWKEEL_TOKEN_FILE": "token"},
            2,
            "use https://",
        ),
        (["controller", "--data-dir", "data", "--tls-cert", "token"], {}, 2, "cannot use the certificate"),
        (["controller", "--data-dir", "data", "--tls-name", "a b"], {}, 2, "neither a host name nor"),
        (["graph", "absent.yaml"], {}, 2, "No such file"),
        (["agent", "--name", "a", "--token-file", "absent"], {}, 2, "cannot read the token"),
    ],
)
def test_failures_have_a_message_and_a_status(flowkeel, tmp_path, arguments, environment, status, message):
    (tmp_path / "token").write_text("x" * 32)
    result = flowkeel(*arguments, **environment)
    assert result.returncode == status
    assert message in result.stderr


def test_a_lab_will_not_take_over_a_directory_in_use(flowkeel, edge, tmp_path):
    (tmp_path / "lab/logs").mkdir(parents=True, mode=0o700)
    (tmp_path / "lab/thesis.tex").touch()
    assert flowkeel("lab", "up", edge()).returncode == 2
    assert (tmp_path / "lab/logs").exists()
