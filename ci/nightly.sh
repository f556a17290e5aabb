#!/bin/sh
# One night: sweep, compare with the night before, and write the dashboard.
#
#   ci/nightly.sh HISTORY OUT [FLAGS FOR npubench run...]
#
# HISTORY is a folder that lasts, outside the checkout, for this machine and matrix alone. OUT gets
# index.html, summary.md and junit.xml. MATRIX names another matrix than nightly, and IREE_AMD_AIE
# an installation of that compiler to track. It needs an NPU, unless given --backend sim.
#
# Exit status: that of the sweep, or else 1 on a regression.
set -eu

[ $# -ge 2 ] && [ -n "$1" ] && [ -n "$2" ] || {
    echo "usage: $0 HISTORY OUT [FLAGS FOR npubench run...]" >&2
    exit 2
}
history=$1 out=$2
shift 2
[ -z "${IREE_AMD_AIE:-}" ] ||
    set -- --set toolchain=builtin,iree-amd-aie --compiler "iree-amd-aie=$IREE_AMD_AIE" "$@"

# The last sweep that ran to its end. A night cut short would hide the cases that it lacks.
base=$history/_last-night.parquet
tonight=$out/tonight.parquet
summary=$out/summary.md
mkdir -p "$history" "$out"
rm -f "$tonight" "$summary" "$out/junit.xml"

status=0
npubench run "${MATRIX:-nightly}" --backend xrt --results "$history" --output "$tonight" "$@" ||
    status=$?
swept=$status

if [ -f "$tonight" ] && [ -f "$base" ]; then
    verdict=0
    npubench compare "$base" "$tonight" --results "$history" \
        --markdown "$summary" --junit "$out/junit.xml" || verdict=$?
    [ "$status" -ne 0 ] || status=$verdict
elif [ -f "$tonight" ]; then
    echo "This is the first night, so there is nothing to compare with." | tee "$summary"
fi
[ "$swept" -eq 0 ] || printf '\n**The sweep failed, with exit status %s.**\n' "$swept" >>"$summary"
if [ -f "$tonight" ]; then
    cp "$tonight" "$base.new"
    mv "$base.new" "$base"
fi

# A red night needs its dashboard most.
npubench report --results "$history" --out "$out/index.html" || [ "$status" -ne 0 ] || status=2
exit "$status"
