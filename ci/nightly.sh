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
    npubench compare "$@" --results "$history" --markdown "$summary" --junit "$out/junit.xml"
}

started=$(date +%s)
swept=0 verdict=0
against=previous gate=latency,instructions,control_words,status,missing # of the dashboard
npubench run "${MATRIX:-nightly}" --backend xrt --results "$history" --output "$tonight" "$@" ||
    swept=$?

if [ ! -f "$tonight" ] && [ "$swept" -ne 0 ]; then
    # Without a trace of tonight, the dashboard would show last night's state as the newest.
    mkdir -p "$history/_runs"
    printf '{"names": [], "flags": {}, "contents": {}, "started_ns": %s999999999}\n' "$started" \
        >"$history/_runs/night-$started.json"
    compare previous latest || verdict=$?
elif [ -f "$tonight" ] && [ -f "$base" ]; then
    # The second comparison is there so that running a bad commit again clears nothing.
    compare "$base" "$tonight" >"$work/verdict.txt" || verdict=$?
    case $verdict in
    0) compare previous latest >"$work/verdict.txt" || verdict=$? ;;
    1) against=$base ;;
    esac
    cat "$work/verdict.txt"
elif [ -f "$tonight" ]; then
    # The matrix may be a new one. Cases that ran before are still held to their figures.
    gate=${gate%,missing}
    compare previous latest --gate "$gate" || verdict=$?
    printf '\nThis is the first night, so no case counts as missing.\n' | tee -a "$summary"
fi
[ "$swept" -eq 0 ] || printf '\n**The sweep failed, with exit status %s.**\n' "$swept" >>"$summary"
status=$swept
[ "$status" -ne 0 ] || status=$verdict

# A red night needs its dashboard most.
npubench report --base "$against" --gate "$gate" --results "$history" --out "$out/index.html" ||
    [ "$status" -ne 0 ] || status=2

# Against itself, a table fails only if its run was cut short.
if [ -f "$tonight" ] &&
    npubench compare "$tonight" "$tonight" --gate missing --results "$work/none" >/dev/null; then
    cp "$tonight" "$base.new"
    mv "$base.new" "$base"
fi
exit "$status"
