#!/bin/sh
# Prints how much of internal/control a coverage profile covers, and fails below a minimum.
# Usage: coverage.sh PROFILE MINIMUM_PERCENT
set -eu

# A profile has a line for each block of code and test binary: the block, its statements, and how often it ran.
awk -v minimum="$2" '
  $1 ~ /\/internal\/control\// && $1 !~ /\/controltest\// {
    statements[$1] = $2
    if ($3 > 0) covered[$1] = $2
  }
  END {
    for (block in statements) {
      total += statements[block]
      ran += covered[block]
    }
    percent = 100 * ran / total
    printf "The tests cover %.1f%% of the %d statements in internal/control; the minimum is %d%%.\n", percent, total, minimum
    exit percent < minimum
  }
' "$1"
