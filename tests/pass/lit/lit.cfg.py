"""test_lit.py runs these, and says where the tools are."""

import os

import lit.formats

config = globals()["config"]
parameters = globals()["lit_config"].params

config.name = "flowkeel"
config.suffixes = [".cpp"]
config.test_format = lit.formats.ShTest(execute_external=False)
config.test_exec_root = parameters["scratch"]
config.environment["PATH"] = os.environ["PATH"]
config.substitutions.append(
    ("%cxx", f"{parameters['compiler']} -ferror-limit=0 -fno-caret-diagnostics -Wno-all")
)
