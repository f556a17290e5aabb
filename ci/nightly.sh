#!/bin/sh
# One night: sweep, compare with the night before, and write the dashboard.
#
#   ci/nightly.sh HISTORY OUT [FLAGS FOR npubench run...]
#
# HISTORY is a folder that lasts, outside the checkout, for this machine and matrix alone. OUT gets
# index.html, summary.md and junit.xml. MATRIX names another matrix than nightly, and IREE_AMD_AIE
# an installation of that compiler to track. It needs an NPU, unless given --backend sim.
#
# Exit status: that of the sweep, or else that of npubench compare.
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
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$history" "$out"
rm -f "$tonight" "$summary" "$out/junit.xml" "$out/index.html"

compare() {
    npubench compare "$@" --markdown "$summary" --junit "$out/junit.xml"
}

started=$(date +%s)
swept=0 verdict=0
npubench run "${MATRIX:-nightly}" --backend xrt --results "$history" --output "$tonight" "$@" ||
    swept=$?

if [ ! -f "$tonight" ] && [ "$swept" -ne 0 ]; then
    # Without a trace of tonight, the dashboard would show last night's state as the newest.
    mkdir -p "$history/_runs"
    printf '{"names": [], "flags": {}, "contents": {}, "started_ns": %s999999999}\n' "$started" \
        >"$history/_runs/night-$started.json"
    compare previous latest --results "$history" || verdict=$?
elif [ -f "$tonight" ] && [ -f "$base" ]; then
    # The second is the dashboard's question, so that running a bad commit again clears nothing.
    compare "$base" "$tonight" --results "$history" >"$work/verdict.txt" &&
        compare previous latest --results "$history" >"$work/verdict.txt" || verdict=$?
    cat "$work/verdict.txt"
elif [ -f "$tonight" ]; then
    cp "$tonight" "$work"
    compare previous latest --results "$work" || verdict=$?
    printf '\nThis is the first night, so there is nothing to compare with.\n' | tee -a "$summary"
fi
[ "$swept" -eq 0 ] || printf '\n**The sweep failed, with exit status %s.**\n' "$swept" >>"$summary"
status=$swept
[ "$status" -ne 0 ] || status=$verdict

# Against itself, a table fails only if its run was cut short.
if [ -f "$tonight" ] &&
    npubench compare "$tonight" "$tonight" --gate missing --results "$work/none" >/dev/null; then
    cp "$tonight" "$base.new"
    mv "$base.new" "$base"
fi

# A red night needs its dashboard most.
npubench report --results "$history" --out "$out/index.html" || [ "$status" -ne 0 ] || status=2
exit "$status"
