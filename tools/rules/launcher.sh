#!/usr/bin/env bash
# Starts a Python target. python.bzl fills in the settings.
toolbox='' python='' enable_poplar='' test_files='' ipus=0
# {settings}

# In a sweep, a test does nothing until the gate starts this script again.
if ((ipus)) && [[ ${IPU_ADDONS_DISPATCHER:-} == /* && -x $python ]]; then
  exec "$python" -IS "$TEST_SRCDIR/$toolkit/ipu_tensorflow_addons/pod/gate.py" \
    "$ipus" "$BASH" "$0" "$@"
fi

# Fills a new folder with links to the runfiles, so that files can be added. The
# runfiles themselves may be read-only, or shared with other runs.
mirror_runfiles() (
  shopt -s dotglob
  mirror=$1
  mkdir -p "$mirror/$repository" && ln -s "$runfiles/$repository"/* "$mirror/$repository" || exit
  for entry in "$runfiles"/*; do
    [[ -e $mirror/${entry##*/} ]] || ln -s "$entry" "$mirror" || exit
  done
)

# Gives the test the workspace's top conftest.py and ini files, which no rule can
# name. In the list, each is followed by a tab and its content in base 64.
add_top_pytest_files() {
  local line name
  while IFS= read -r line; do
    name=${line%$'\t'*}
    [[ $name != "$line" && ! -e $runfiles/$repository/$name ]] || continue
    if [[ $runfiles == "$TEST_SRCDIR" ]]; then
      mirror_runfiles "$TEST_TMPDIR/runfiles" || exit
      runfiles=$TEST_TMPDIR/runfiles
    fi
    base64 --decode <<<"${line#*$'\t'}" >"$runfiles/$repository/$name" || exit
  done <"$IPU_ADDONS_PYTEST_FILES"
}

if [[ -n $test_files ]]; then
  runfiles=$TEST_SRCDIR
  if [[ $repository == "${TEST_WORKSPACE:-}" ]]; then
    export IPU_ADDONS_PYTEST_FILES=$runfiles/$toolkit/tools/rules/all_pytest_files.txt
    add_top_pytest_files
  fi
  cd "$runfiles/$repository" || exit
  set -- "$test_files" "$ipus" "$@"
else
  runfiles=$(realpath "$0").runfiles
  cd "${BUILD_WORKING_DIRECTORY:-.}" || exit
fi

if [[ -n $toolbox ]]; then
  exec bash "$runfiles/$toolkit/tools/toolbox/run" "$module" "$@"
fi

if [[ ! -x $python ]]; then
  echo "There is no Python environment${python:+ at $python}. Run \`configure\` in" \
    "the workspace, and check that .bazelrc imports .bazelrc.user." >&2
  exit 1
fi

# This has a long name, since an SDK's enable script may overwrite a plain one.
ipu_addons_path=$runfiles/${imports//:/:"$runfiles"/}
if [[ -n $enable_poplar ]]; then
  unset POPLAR_SDK_ENABLED
  source "$enable_poplar" >/dev/null
fi

export PATH=${python%/*}:$PATH
export PYTHONPATH=$ipu_addons_path${PYTHONPATH:+:$PYTHONPATH}
export PYTHONDONTWRITEBYTECODE=1

# Cases may be numbered in the order of a set, on which the shards must agree.
if ((${TEST_TOTAL_SHARDS:-1} > 1)) && [[ ${PYTHONHASHSEED:-random} == random ]]; then
  export PYTHONHASHSEED=0
fi

# `python -m` would import from the user's directory before the runfiles.
run_module=("$python" -c '
import runpy, sys
del sys.path[0]
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
')

if ((ipus)); then
  # A remote worker may have a simulated pod of its own.
  export IPU_ADDONS_SIMULATED_IPUS=${IPU_ADDONS_SIMULATED_IPUS:-$simulated_ipus}
  exec "${run_module[@]}" ipu_tensorflow_addons.testing.reservation "$ipus" "$module" "$@"
fi
exec "${run_module[@]}" "$module" "$@"
