# The checks of .ci/run, on the system that they are written for.
name: ci

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
    inputs:
      parts:
        description: The arguments of .ci/run
        type: string
        required: true

permissions:
  contents: read

concurrency:
  group: ci-${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ inputs.parts && 300 || 90 }}
    container:
      image: rust:1.95-bookworm
      # mmdebstrap and buildah mount file systems.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install what the image lacks
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends python3-venv
          rustup component add clippy rustfmt
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: xargs .ci/run <<<"$PARTS"
        shell: bash
        env:
          PARTS: ${{ inputs.parts }}

  # The commands, without the agent.
  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup update stable
      - run: cargo test --locked --test cli
