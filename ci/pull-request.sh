#!/bin/sh
# Compares a checkout with an earlier revision of it on the simulator, so it needs no NPU.
#
#   ci/pull-request.sh REVISION OUT [FLAGS FOR npubench run...]
#
# The checkout is npubench's own, which must then be installed in the Python on PATH. Or it is the
# repository of the current folder, if MATRIX is a file in it or IREE_AMD_AIE is set.
# OUT gets index.html, summary.md and junit.xml. docs/nightly.md describes the variables.
#
# Exit status: that of the checkout's sweep, or else that of npubench compare.
set -eu

refuse() {
    echo "$0: $1" >&2
    exit 2
}

[ $# -ge 2 ] && [ -n "$2" ] || refuse "usage: $0 REVISION OUT [FLAGS FOR npubench run...]"
revision=$1 out=$2 matrix=${MATRIX:-nightly}
shift 2
ci=$(cd "$(dirname "$0")" && pwd)

checkout=$(git rev-parse --show-toplevel 2>/dev/null) || checkout=
own_matrix=
if [ -n "$checkout" ] && [ -f "$matrix" ]; then
    place=$(cd "$(dirname "$matrix")" && pwd -P)/$(basename "$matrix")
    case $place in "$checkout"/*) own_matrix=${place#"$checkout"/} ;; esac
fi
is_ours=false
if [ -z "$checkout" ] || [ -d "$checkout/harness/npubench" ]; then
    is_ours=true checkout=$ci/..
elif [ -z "$own_matrix${IREE_AMD_AIE:-}" ]; then
    # Comparing npubench with itself would pass, whatever the change to this repository.
    [ -z "${BUILD:-}${BASE_IREE_AMD_AIE:-}" ] ||
        refuse "to gate $checkout, MATRIX must be a file in it, or IREE_AMD_AIE be set"
    echo "$0: this gates npubench and not $checkout, which does not hold MATRIX" >&2
    is_ours=true checkout=$ci/..
fi
base=$(git -C "$checkout" rev-parse --short=12 --verify --quiet "$revision^{commit}") ||
    refuse "there is no revision $revision in $checkout"

work=$(mktemp -d)
tree=$work/base results=$work/results
trap 'git -C "$checkout" worktree remove --force "$tree" 2>/dev/null || true; rm -rf "$work"' EXIT
mkdir -p "$out"
rm -f "$out/summary.md" "$out/junit.xml" "$out/index.html"

sweep() {
    npubench run --backend sim --results "$results" "$@"
}

# sweep_of TREE BUILD_OF_IREE_AMD_AIE ARGUMENTS...
sweep_of() {
    root=$1 compiler=$2
    shift 2
    [ -z "${BUILD:-}" ] || (cd "$root" && sh -c "$BUILD") >&2 || refuse "BUILD failed in $root"
    case $compiler in "" | /*) ;; *) compiler=$root/$compiler ;; esac
    [ -z "$compiler" ] || set -- --compiler "iree-amd-aie=$compiler" "$@"
    sweep "$@"
}

# A case that fails only in the base must not block the change that mends it.
status=0
if $is_ours; then
    # The earlier package, laid out as in its wheel.
    mkdir "$tree"
    git -C "$checkout" archive "$base" harness kernels matrix_configs | tar -x -C "$tree"
    mv "$tree/kernels" "$tree/matrix_configs" "$tree/harness/npubench"
    (
        export PYTHONPATH="$tree/harness"
        sweep "$matrix" --commit "$base" "$@" >/dev/null
    ) || [ $? -eq 1 ] || refuse "the sweep of $base failed"
    sweep "$matrix" "$@" || status=$?
    [ "$status" -le 1 ] || exit "$status"
    git -C "$checkout" diff --quiet "$base" -- \
        harness/npubench/simulator harness/npubench/npu harness/npubench/backends ||
        python3 "$ci/retime.py" "$results" "$tree/harness" "$matrix" "$@" ||
        refuse "cannot time the binaries of $base"
    old=latest~1
else
    case ${IREE_AMD_AIE:-} in /*)
        [ -n "${BASE_IREE_AMD_AIE:-}${BUILD:-}" ] ||
            refuse "both sides would use $IREE_AMD_AIE: set BASE_IREE_AMD_AIE or BUILD"
        ;;
    esac
    git -C "$checkout" worktree add --quiet --detach "$tree" "$base" ||
        refuse "cannot check out $base"
    old=previous # which finds nothing if the change adds the matrix
    if [ -z "$own_matrix" ] || [ -f "$tree/$own_matrix" ]; then
        old=latest~1 old_matrix=${own_matrix:+$tree/$own_matrix}
        sweep_of "$tree" "${BASE_IREE_AMD_AIE:-${IREE_AMD_AIE:-}}" "${old_matrix:-$matrix}" \
            --commit "$base" "$@" >/dev/null || [ $? -eq 1 ] || refuse "the sweep of $base failed"
    fi
    head=$(git -C "$checkout" describe --always --abbrev=12 --exclude='*' --dirty=+edits)
    sweep_of "$checkout" "${IREE_AMD_AIE:-}" "$matrix" --commit "$head" "$@" || status=$?
    [ "$status" -le 1 ] || exit "$status"
fi

# Only an edit to what the cases are made from may take some of them away.
gate=latency,instructions,control_words,status
if git -C "$checkout" diff --quiet "$base" -- matrix_configs '*.mlir' ${own_matrix:+"$own_matrix"}
then
    gate=$gate,missing
fi
gate=${GATE:-$gate}
npubench compare "$old" latest --gate "$gate" \
    --results "$results" --markdown "$out/summary.md" --junit "$out/junit.xml" || status=$?
npubench report --base "$old" --gate "$gate" --results "$results" --out "$out/index.html"
exit "$status"
