#!/usr/bin/env bash
# Usage: build.sh [OUTPUT]. Compiles the native kernels, with $CXX and $CXXFLAGS.
#
# They are optional. So if that fails, it says why and leaves OUTPUT empty. By
# default OUTPUT is where the package looks for them, in this checkout.
set -u
sources=$(dirname "${BASH_SOURCE[0]}")
output=$(realpath -m "${1:-$sources/../kernels.so}")
cd "$sources" || exit

rm -f "$output" # A process may have it mapped.
# shellcheck disable=SC2086 # Each variable may hold several words.
if ! ${CXX:-c++} -std=c++17 -O2 -shared -fPIC -pthread -s -fvisibility=hidden \
  -fno-math-errno -ffp-contract=fast -fopenmp-simd -Wno-psabi ${CXXFLAGS:-} \
  library.cc -o "$output"; then
  echo "The native kernels were not built, so the plain ones will be used." >&2
  : >"$output"
fi
