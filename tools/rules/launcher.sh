#!/usr/bin/env bash
# Starts a Python target. python.bzl fills in the settings.
toolbox='' python='' enable_poplar='' test_files='' ipus=0
# {settings}

if [[ -n $test_files ]]; then
  runfiles=$TEST_SRCDIR
  cd "$runfiles/$repository" || exit
  if [[ $repository == "${TEST_WORKSPACE:-}" ]]; then
    export IPU_ADDONS_PYTEST_FILES=$runfiles/$toolkit/tools/rules/all_pytest_files.txt
  fi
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
  exec "${run_module[@]}" ipu_tensorflow_addons.testing.reservation \
    "$ipus" "$scheduled_device" "${run_module[@]}" "$module" "$@"
fi
exec "${run_module[@]}" "$module" "$@"
