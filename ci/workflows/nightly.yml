# Copy this to .github/workflows/. docs/nightly.md says how to set up the runners.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

concurrency: nightly

permissions:
  contents: read

jobs:
  sweep:
    strategy:
      fail-fast: false
      matrix:
        device: [npu1, npu4]
    runs-on: [self-hosted, "${{ matrix.device }}"]
    timeout-minutes: 300
    env:
      DEVICE: ${{ matrix.device }}
      IREE_AMD_AIE: ${{ vars.IREE_AMD_AIE }}
    steps:
      - uses: actions/checkout@v4
      - name: Install
        id: install
        run: |
          python3 -m venv .venv
          .venv/bin/pip install --editable .
          echo "$PWD/.venv/bin" >>"$GITHUB_PATH"
      - name: Check the machine
        run: npubench doctor
      - name: Sweep, compare and report
        # Also on a broken machine, so that the dashboard shows the lost night.
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: ci/nightly.sh "$HOME/npubench-history/$DEVICE" "build/site/$DEVICE"
      - name: Summarise
        if: ${{ !cancelled() }}
        run: cat "build/site/$DEVICE/summary.md" >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: site-${{ matrix.device }}
          path: build/site

  publish:
    needs: sweep
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: site-*
          merge-multiple: true
          path: site
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site
      - uses: actions/deploy-pages@v4
