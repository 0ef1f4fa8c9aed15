"""Types the guide for other repositories, and then tries what a team would add.

The sample is copied out of the checkout. It gets the package from the wheel,
and the Bazel module from a Git URL.
"""

import itertools
import json
import re
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import guides
import pytest
from checkout import ROOT, Checkout

SWEEP = "bazel run @ipu_tensorflow_addons//tools/sweep -- "
# The guide's `bazel`, with a server that the test can find again.
BAZEL = 'bazel() { "$ADDONS/tools/bazel" --output_base="$OUTPUT_BASE" "$@"; }\n'


def section(heading):
  """Returns the commands under one of the guide's headings, as a script."""
  text = guides.YOUR_REPOSITORY.read_text().partition(f"\n## {heading}\n")[2]
  blocks = guides.CODE_BLOCK.findall(text.partition("\n## ")[0])
  script = "".join(code for language, code in blocks if language == "sh")
  assert script
  return script


class Team:
  """The copy of the sample that the guide's first section makes."""

  def __init__(self, directory):
    self.toolkit = Checkout(directory, "9.0.0")
    self.toolkit.run(
      "git init -q . && git add . && "
      "git -c user.name=CI -c user.email=ci commit -qm.\n"
      f"{section('Start')}\ncd - && bazel clean --expunge"
    )
    self.path = directory / "tagger"
    self.variables = {"ADDONS": self.toolkit.path}
    self.log = ""

  def run(self, script, status=0):
    script = f"{BAZEL}cd ../tagger\n{script}"
    return self.toolkit.run(script, status, **self.variables)

  def write(self, files):
    self.toolkit.write(
      {f"../tagger/{name}": text for name, text in files.items()}
    )

  def reset(self):
    shutil.rmtree(self.path)
    shutil.copytree(self.toolkit.path / "examples/workspace", self.path)

  def swept(self):
    report = json.loads((self.path / "sweep-report/report.json").read_bytes())
    assert report["simulated"]
    return {t["label"].rpartition(":")[2]: t for t in report["targets"]}

  def statuses(self):
    return {name: target["status"] for name, target in self.swept().items()}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
  team = Team(tmp_path_factory.mktemp("team"))
  yield team
  # Its environment is in the user's cache.
  for link in set(re.findall("^The environment is (.*)", team.log, re.M)):
    shutil.rmtree(Path(link).parent)


def test_the_workflow_passes_actionlint():
  script = """
    source tools/toolbox/cache.sh
    bash tools/toolbox/run tools.toolbox.conda "$cache/actionlint" actionlint
    "$cache/actionlint/bin/actionlint" examples/workspace/.github/workflows/*
  """
  subprocess.run(["bash", "-ec", script], cwd=ROOT, check=True)


PLANTED = """
import pytest

def test_on_the_host(): assert False

@pytest.mark.ipus(1)
def test_on_an_ipu(): assert False
"""


def test_with_pytest_alone(team, tmp_path):
  # It borrows TensorFlow from this environment, which has no wheel of ours.
  venv.create(tmp_path, symlinks=True)
  (packages,) = tmp_path.glob("lib/*/site-packages")
  (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
  activate = f"source {tmp_path}/bin/activate\n"

  log = team.run(activate + section("With pytest alone"))
  assert "0 passed, 0 flaky, 0 failed, 1 not run. Device: the built-in" in log
  assert "PytestAssertRewriteWarning" not in log
  assert list(team.statuses().values()) == ["passed"]

  team.write({"tagger/test_planted.py": PLANTED})
  command = f"{activate}python3 -m pytest tagger/test_planted.py "
  assert "1 failed, 1 skipped" in team.run(f"{command}--ipu-model", status=1)
  team.run(f"{command}--simulate-ipus 1 --ipu-report=sweep-report", status=1)
  assert team.statuses() == {"test_on_an_ipu": "failed"}


@pytest.fixture(scope="module", params=["4.0.0", "7.7.1", "9.0.0"])
def with_bazel(request, team):
  """The team, once it has followed the guide with one Bazel."""
  team.reset()
  team.variables["IPU_ADDONS_BAZEL_VERSION"] = request.param
  team.has_built_in_rules = request.param < "8"
  try:
    team.log = team.run(section("With Bazel"))
    yield team
  finally:
    team.run("bazel clean --expunge")


def test_with_bazel(with_bazel):
  team = with_bazel
  assert len(re.findall(r"//tagger:test_model +PASSED", team.log)) == 2
  assert team.statuses() == {"test_replicas": "passed"}
  assert team.log.count("Installing the current stack") <= 1
  assert not (team.toolkit.path / ".bazelrc.user").exists()


LOAD = """
load("@ipu_tensorflow_addons//tools/rules:defs.bzl", "ipu_py_library", "ipu_py_test")
"""  # noqa: E501
FEATURES = {
  "library/src/deep.py": "def used():\n  return 1\n\ndef unused():\n  return 2",
  "library/in_between.py": "from deep import used",
  "features/fact.txt": "A fact.",
  "features/helper.py": "def test_is_not_run(): assert False",
  "features/check.py": """
import os
from features import helper
from library.in_between import used

def test_all(sentences):
  assert used() == 1
  assert open(os.environ["FACT"]).read() == "A fact."
  assert os.environ["INHERITED"] == "from the shell"
""",
  "features/BUILD": LOAD
  + """
ipu_py_test(
  name = "features",
  srcs = ["helper.py", "check.py"],
  main = "check.py",
  data = ["fact.txt"],
  env = {"FACT": "$(rootpath fact.txt)"},
  env_inherit = ["INHERITED"],
  deps = ["//library:in_between"],
)
""",
}
LIBRARIES = """
package(default_visibility = ["//visibility:public"])
{0}(name = "deep", srcs = ["src/deep.py"], imports = ["src"])
{0}(name = "in_between", srcs = ["in_between.py"], deps = [":deep"])
"""


def test_the_arguments_of_py_test_and_coverage(with_bazel):
  team = with_bazel
  rule = "py_library" if team.has_built_in_rules else "ipu_py_library"
  build = LOAD + LIBRARIES.format(rule)
  if team.has_built_in_rules:
    build += 'py_test(name = "built_in", srcs = ["built_in.py"])'
  team.write({**FEATURES, "library/BUILD": build, "library/built_in.py": ""})
  report = team.run(
    "INHERITED='from the shell' bazel coverage //features //library:all "
    "--instrumentation_filter=//library --combined_report=lcov\n"
    "cat bazel-out/_coverage/_coverage_report.dat"
  )
  assert "SF:library/src/deep.py\nDA:1,1\nDA:2,1\nDA:4,1\nDA:5,0\n" in report


HOLD = """#!/bin/bash -e
echo "It has $IPU_ADDONS_IPU_IDS, as device $IPU_ADDONS_DEVICE_ID."
for ipu in ${IPU_ADDONS_IPU_IDS//,/ }; do mkdir "$IN_USE/$ipu"; done
sleep 1
for ipu in ${IPU_ADDONS_IPU_IDS//,/ }; do rmdir "$IN_USE/$ipu"; done
exit ${1:-0}
"""
OTHER_RULES = {
  "others/hold.sh": HOLD,
  "others/hold.cc": """
#include <cstdlib>
#include <string>
int main() { return std::string(getenv("IPU_ADDONS_IPU_IDS")) != "0,1,2,3"; }
""",
  "others/unchanged.py": """
import os
import tensorflow as tf
from tensorflow.python import ipu
from tensorflow.python.ipu import test_utils

class Test(tf.test.TestCase):
  @test_utils.test_uses_ipus(num_ipus=1)
  def test(self):
    config = ipu.config.IPUConfig()
    config.auto_select_ipus = 1
    config.configure_ipu_system()
    (in_force,) = ipu.config.get_ipu_config()
    self.assertEqual(in_force.select_ipus, [int(os.environ["IPU_ADDONS_IPU_IDS"])])

tf.test.main()
""",  # noqa: E501
  "others/too_wide.py": """
import sys, pytest

@pytest.mark.ipus(4)
def test(): pass

if __name__ == "__main__":
  sys.exit(pytest.main([__file__]))
""",
  "others/rule.bzl": """
def _impl(ctx):
  ctx.actions.expand_template(
    template = ctx.files.srcs[0], output = ctx.outputs.executable,
    substitutions = {}, is_executable = True,
  )
script_test = rule(_impl, test = True, attrs = {"srcs": attr.label_list(allow_files = True)})
""",  # noqa: E501
  "others/test_planted.py": PLANTED,
}
SCRIPTS = """
load(":rule.bzl", "script_test")
[
  {0}(name = "hold_%d" % i, srcs = ["hold.sh"], tags = ["hw_poplar_test_%d_ipus" % n])
  for i, n in enumerate([1, 2, 1, 4, 2])
]
{0}(name = "fails", srcs = ["hold.sh"], args = ["3"], tags = ["hw_poplar_test_1_ipus"])
{0}(name = "no_size", srcs = ["hold.sh"], tags = ["hw_poplar_test"])
ipu_py_test(name = "test_planted", ipus = 1)
ipu_py_test(name = "on_the_host", srcs = ["test_planted.py"], args = ["-k", "host"])
"""  # noqa: E501
BUILT_IN = """
cc_test(name = "hold", srcs = ["hold.cc"], tags = ["hw_poplar_test_4_ipus"])
py_test(name = "unchanged", srcs = ["unchanged.py"], tags = ["hw_poplar_test_1_ipus"])
py_test(name = "too_wide", srcs = ["too_wide.py"], tags = ["hw_poplar_test_2_ipus"])
"""  # noqa: E501


def test_any_rule_is_swept_and_a_planted_failure_is_red(with_bazel, tmp_path):
  team = with_bazel
  build = SCRIPTS.format("script_test")
  passing = [f"hold_{i}" for i in range(5)]
  failing = ["fails", "test_planted"]
  if team.has_built_in_rules:
    failing.append("too_wide")
    build = SCRIPTS.format("sh_test") + BUILT_IN
    passing += ["hold", "unchanged"]
  team.write({**OTHER_RULES, "others/BUILD": LOAD + build})
  (team.path / "others/hold.sh").chmod(0o755)

  flags = f"--test_env=IN_USE={tmp_path} --sandbox_writable_path={tmp_path}"
  log = team.run(f"{SWEEP}//others/... -- {flags}", status=1)
  assert team.statuses() == {
    **dict.fromkeys(passing, "passed"),
    **dict.fromkeys(failing, "failed"),
    "no_size": "not run",
  }, log
  assert re.fullmatch(
    r"It has (\d), as device \1.", team.swept()["fails"]["reason"]
  )
  ran = [target for target in team.swept().values() if target["attempts"]]
  assert all(len(target["ipu_ids"]) == target["ipus"] for target in ran)
  for a, b in itertools.combinations(ran, 2):
    if a["start"] < b["end"] and b["start"] < a["end"]:
      assert set(a["ipu_ids"]).isdisjoint(b["ipu_ids"])

  log = team.run("bazel test //others:on_the_host", status=3)
  assert re.search("on_the_host +FAILED", log)


THEIR_RULES = {
  "theirs/MODULE.bazel": 'module(name = "rules_python")',
  "theirs/WORKSPACE": "",
  "theirs/BUILD": 'filegroup(name = "mark")',
}


def test_their_own_rules_python_is_not_hidden(with_bazel):
  with_bazel.write(THEIR_RULES)
  with_bazel.run("""
    echo 'bazel_dep(name = "rules_python")' >>MODULE.bazel
    echo 'local_path_override(module_name = "rules_python", path = "theirs")' >>MODULE.bazel
    echo 'local_repository(name = "rules_python", path = "theirs")' >>WORKSPACE
    bazel build @rules_python//:mark //tagger:test_model
  """)  # noqa: E501
