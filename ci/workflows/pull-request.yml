# Copy this to .github/workflows/. It needs no NPU.
# In a repository other than npubench's, set the variables that docs/nightly.md lists.
name: pull request

on: pull_request

concurrency:
  group: pull-request-${{ github.event.number }}
  cancel-in-progress: true

permissions:
  contents: read

jobs:
  compare:
    runs-on: ${{ vars.NPUBENCH_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 60
    env:
      MATRIX: ${{ vars.NPUBENCH_MATRIX }}
      GATE: ${{ vars.NPUBENCH_GATE }}
      BUILD: ${{ vars.NPUBENCH_BUILD }}
      IREE_AMD_AIE: ${{ vars.NPUBENCH_IREE_AMD_AIE }}
      BASE_IREE_AMD_AIE: ${{ vars.NPUBENCH_BASE_IREE_AMD_AIE }}
      NPUBENCH: ${{ vars.NPUBENCH_REPOSITORY && '.npubench' || '.' }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # a merge commit, whose first parent is the base
      - uses: actions/checkout@v4
        if: ${{ vars.NPUBENCH_REPOSITORY }}
        with:
          repository: ${{ vars.NPUBENCH_REPOSITORY }}
          ref: ${{ vars.NPUBENCH_REF }}
          path: .npubench
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: ${{ env.NPUBENCH }}/pyproject.toml
      - run: pip install --editable "$NPUBENCH"
      - name: Simulate both sides and compare
        run: |
          "$NPUBENCH/ci/pull-request.sh" HEAD^ build/comparison
      - name: Summarise
        if: ${{ !cancelled() }}
        run: cat build/comparison/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: comparison
          path: build/comparison
