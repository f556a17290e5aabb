#!/bin/sh
# Compares this checkout with an earlier revision on the simulator, so it needs no NPU.
#
#   ci/pull-request.sh REVISION OUT [FLAGS FOR npubench run...]
#
# OUT gets index.html, summary.md and junit.xml. MATRIX names another matrix than nightly. Both
# sides run on the Python that is on PATH, in which this checkout must be installed.
#
# Exit status: that of this checkout's sweep, or else 1 if a count grew or a case stopped being ok.
set -eu

[ $# -ge 2 ] && [ -n "$2" ] || {
    echo "usage: $0 REVISION OUT [FLAGS FOR npubench run...]" >&2
    exit 2
}
checkout=$(dirname "$0")/..
base=$(git -C "$checkout" rev-parse --short=12 --verify --quiet "$1^{commit}") || {
    echo "$0: there is no revision $1" >&2
    exit 2
}
out=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"
rm -f "$out/summary.md" "$out/junit.xml" "$out/index.html"

# The earlier package, laid out as in its wheel.
git -C "$checkout" archive "$base" harness kernels matrix_configs | tar -x -C "$work"
mv "$work/kernels" "$work/matrix_configs" "$work/harness/npubench"

# A case that fails only in the base must not block the change that mends it.
PYTHONPATH=$work/harness npubench run "${MATRIX:-nightly}" --backend sim --commit "$base" \
    --results "$work/results" "$@" >/dev/null || [ $? -eq 1 ]
status=0
npubench run "${MATRIX:-nightly}" --backend sim --results "$work/results" "$@" || status=$?
[ "$status" -le 1 ] || exit "$status"

# Modelled latencies are shown but do not gate, since the change may be to the model.
npubench compare latest~1 latest --gate instructions,control_words,status \
    --results "$work/results" --markdown "$out/summary.md" --junit "$out/junit.xml" || status=$?
npubench report --results "$work/results" --out "$out/index.html"
exit "$status"
