# Runs the README's test command on each platform.
# That command has only been run on Linux on x86-64 so far, and not by this workflow.
name: tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - name: Keep LF line endings
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
          rustup default 1.95
      - name: Install OpenMP for XGBoost and LightGBM
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: scripts/test
      - name: Check the crate without its optional features
        if: runner.os == 'Linux'
        run: cargo clippy --locked --package fobo --no-default-features -- -D warnings
