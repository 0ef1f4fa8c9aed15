#!/usr/bin/env bash
# Starts a Python target. python.bzl fills in the settings.
toolbox='' python='' enable_poplar='' test_files='' ipus=0
# {settings}

# The root has a long name, since an SDK's enable script may overwrite a plain one.
if [[ -n $test_files ]]; then
  ipu_addons_root=$TEST_SRCDIR/$workspace
  export IPU_ADDONS_PYTEST_FILES=$ipu_addons_root/tools/rules/all_pytest_files.txt
  set -- "$test_files" "$ipus" "$@"
else
  ipu_addons_root=$(realpath "$0").runfiles/$workspace
  cd "${BUILD_WORKING_DIRECTORY:-.}" || exit
fi

if [[ -n $toolbox ]]; then
  exec bash "$ipu_addons_root/tools/toolbox/run" "$module" "$@"
fi

if [[ ! -x $python ]]; then
  echo "There is no Python environment${python:+ at $python}." \
    "Run \`bash configure\` in the workspace." >&2
  exit 1
fi

if [[ -n $enable_poplar ]]; then
  unset POPLAR_SDK_ENABLED
  source "$enable_poplar" >/dev/null
fi

export PATH=${python%/*}:$PATH
export PYTHONPATH=$ipu_addons_root${PYTHONPATH:+:$PYTHONPATH}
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
  if [[ -n ${IPU_ADDONS_SWEEP_IPUS:-} ]]; then
    exec "${run_module[@]}" ipu_tensorflow_addons.testing.reservation \
      "$ipus" "$scheduled_device" "${run_module[@]}" "$module" "$@"
  fi
fi
exec "${run_module[@]}" "$module" "$@"
