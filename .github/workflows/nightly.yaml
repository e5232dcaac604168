# Every test, the slow ones included. A release must pass it too.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

jobs:
  all:
    uses: ./.github/workflows/ci.yaml
    with:
      parts: host workloads crun staged nightly
