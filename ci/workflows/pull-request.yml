# Copy this to .github/workflows/. It needs no NPU, and no stranger's code reaches one.
name: pull request

on: pull_request

concurrency:
  group: pull-request-${{ github.event.number }}
  cancel-in-progress: true

permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # a merge commit, whose first parent is the base
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install --editable .
      - name: Simulate both sides and compare
        run: ci/pull-request.sh HEAD^ build/comparison
      - name: Summarise
        if: ${{ !cancelled() }}
        run: cat build/comparison/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: comparison
          path: build/comparison
