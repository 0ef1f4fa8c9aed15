#!/usr/bin/env bash
# Adds up the counts of lines in LCOV files: those that --reports_file lists, or
# those in --coverage_dir. Bazel's own tool for this is a download, and needs Java.
# Unlike that one, this leaves out functions and branches, and reads only LCOV.
set -euo pipefail
for argument; do
  case $argument in
    --coverage_dir=*) reports=$(find -L "${argument#*=}" -name '*.dat') ;;
    --reports_file=*) reports=$(cat "${argument#*=}") ;;
    --output_file=*) output=${argument#*=} ;;
  esac
done

# Each count becomes "FILE<tab>LINE<tab>COUNT", so that sorting groups them.
xargs --no-run-if-empty --delimiter='\n' cat < <(printf %s "$reports") |
  awk -F '[:,]' -v OFS='\t' '
    /^SF:/ { file = substr($0, 4) }
    /^DA:/ { counts[file OFS $2] += $3 }
    END { for (line in counts) print line, counts[line] }' |
  LC_ALL=C sort -t $'\t' -k1,1 -k2,2n |
  awk -F '\t' '
    function finish() { print "LH:" hit "\nLF:" found "\nend_of_record" }
    $1 != file { if (file) finish(); file = $1; hit = found = 0; print "SF:" file }
    { print "DA:" $2 "," $3; found++; hit += $3 > 0 }
    END { if (file) finish() }' >"$output"
