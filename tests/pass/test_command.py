"""flowkeel-c++ as a command."""

import json
import subprocess

import pytest

ELEMENT = """#include <click/config.h>
#include <click/element.hh>
#include <flowkeel/state.hh>
#include <step.hh>
CLICK_DECLS
class Tally : public Element { public:
  const char *class_name() const { return "Tally"; }
  const char *port_count() const { return PORTS_1_1; }
  Packet *simple_action(Packet *);
  void add_handlers();
 private:
  FLOWKEEL_STATE int _count = 0;
};
CLICK_ENDDECLS
"""

BODY = """#include "tally.hh"
CLICK_DECLS
Packet *Tally::simple_action(Packet *p) { _count += STEP * FACTOR; return p; }
void Tally::add_handlers() { add_data_handlers("count", Handler::f_read, &_count); }
CLICK_ENDDECLS
ELEMENT_REQUIRES(userlevel)
EXPORT_ELEMENT(Tally)
ELEMENT_MT_SAFE(Tally)"""


@pytest.fixture
def cxx(compiler, tmp_path):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers/step.hh").write_text("#define STEP 2\n")
    (tmp_path / "tally.hh").write_text(ELEMENT)
    (tmp_path / "tally.cc").write_text(BODY)

    def run(*arguments):
        result = subprocess.run(
            [compiler, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert "Traceback" not in result.stderr
        return result

    return run


def test_the_usual_pair_of_files_becomes_a_package_with_a_report(cxx, host):
    flags = ["-I", "my headers", "-DFACTOR=3", "-O0", "--click", host.prefix or "bundled"]
    result = cxx("tally.cc", *flags, "--json", "-o", "tally.uo")
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    assert json.loads(result.stdout)["variables"] == [
        {
            "name": "Tally::_count",
            "type": "int",
            "file": "tally.hh",
            "line": 12,
            "kind": "state",
            "guard": "protecting lock",
            "lock": None,
            "accesses": [
                {"file": "tally.cc", "line": 3, "access": "write", "locks": []},
                {"file": "tally.cc", "line": 4, "access": "read", "locks": []},
            ],
        }
    ]
    graph = "require(package tally); InfiniteSource(LIMIT 7, STOP true) -> t :: Tally -> Discard;"
    assert host.run(graph, "-h", "t.count").stdout.strip() == "42"


def test_a_source_that_does_not_compile_leaves_the_old_package(cxx, tmp_path):
    (tmp_path / "tally.uo").write_text("old")
    result = cxx("tally.cc", "-o", "tally.uo")
    assert result.returncode == 2
    assert "\ntally.hh:4:10: fatal error: 'step.hh' file not found" in result.stderr
    assert "built-in" not in result.stderr
    assert (tmp_path / "tally.uo").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "FILE.cc"),
        (["absent.cc"], "absent.cc: no such file"),
        (["tally.cc", "-o", "tally.cc"], "would overwrite a source"),
        (["tally.cc", "-o", "absent/tally.uo"], "not a file in a folder that exists"),
        (["tally.cc", "--click", "my headers"], "no Click in my headers"),
        (["tally.cc", "--reprot"], "--reprot"),
    ],
)
def test_bad_arguments_are_refused(cxx, arguments, cause):
    result = cxx(*arguments)
    assert result.returncode == 2
    assert cause in result.stderr


def test_without_the_pass_the_mark_is_an_error(root):
    command = ["c++", "-std=c++20", "-E", "-x", "c++", f"-I{root}/lib", "-"]
    source = "#include <flowkeel/state.hh>\nstruct A { FLOWKEEL_STATE int count; };"
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "<stdin>:2" in result.stderr
    assert "compile this file with flowkeel-c++" in result.stderr
