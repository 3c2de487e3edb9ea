name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test-and-lint:
    runs-on: ubuntu-latest
    # The code is formatted by Debian 12's clang-format, and other versions disagree with it.
    container: debian:12
    timeout-minutes: 60
    steps:
      # The checkout needs Git to be a repository, whose files the linters list.
      - name: Install Git and Make
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends ca-certificates git make
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      # It supplies PyTorch's CPU build, actionlint and clang-tidy.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
