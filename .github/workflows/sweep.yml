# A second sweeper. It goes straight to the table, so it still alerts when Lambda is down, and its
# failure tells you that the stack's own sweep has stopped. Set-up: docs/github.md.
name: Sweep

on:
  schedule:
    # Off the quarter hours, when GitHub is busiest and drops the most runs.
    - cron: "7,22,37,52 * * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: sweep

jobs:
  sweep:
    name: Sweep for unattended roles
    # A fork has no stack to sweep. A job that is skipped takes no runner, so it is not billed.
    if: vars.WATCHBILL_TABLE || vars.WATCHBILL_SWEEP_ROLE
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
      id-token: write # to assume the sweep role
    env:
      WATCHBILL_TABLE: ${{ vars.WATCHBILL_TABLE }}
    steps:
      - name: Check the settings
        env:
          WATCHBILL_REGION: ${{ vars.WATCHBILL_REGION }}
          WATCHBILL_SWEEP_ROLE: ${{ vars.WATCHBILL_SWEEP_ROLE }}
        run: |
          # Half a set-up must fail: a green run would pass for a sweep.
          for name in WATCHBILL_TABLE WATCHBILL_REGION WATCHBILL_SWEEP_ROLE; do
            if [ -z "${!name}" ]; then
              echo "::error::Set the repository variable $name. See docs/github.md."
              exit 1
            fi
          done
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install Watchbill
        run: make install
      - uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          role-to-assume: ${{ vars.WATCHBILL_SWEEP_ROLE }}
          aws-region: ${{ vars.WATCHBILL_REGION }}
      - name: Sweep
        id: sweep
        env:
          WATCHBILL_FALLBACK: ${{ vars.WATCHBILL_FALLBACK_MAINTAINER || 'human' }}
        run: .venv/bin/watchbill escalate --source github --require-schedule --github
