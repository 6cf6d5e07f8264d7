# Runs a replacement for a vacant role. A Watchbill sink of kind `github` starts it.
# Copy it to .github/workflows/ in your agent's repository. Set-up: docs/github.md.
name: Respawn

on:
  workflow_dispatch:
    inputs:
      team:
        description: The team
        required: true
      role:
        description: The role to take
        required: true
      incident:
        description: The id of the incident
        required: true

permissions: {}

# A second dispatch waits for the first, so even a shared role has one replacement at a time.
concurrency:
  group: respawn/${{ inputs.team }}/${{ inputs.role }}

jobs:
  respawn:
    name: Take the role
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ vars.WATCHBILL_REPOSITORY }}
          ref: ${{ vars.WATCHBILL_COMMIT }}
          # The job's own token can read no other private repository.
          token: ${{ secrets.WATCHBILL_REPOSITORY_TOKEN || github.token }}
          path: .watchbill
          persist-credentials: false
      - name: Install Watchbill
        run: make --no-print-directory -C .watchbill install
      - name: Hold the role and run the agent
        env:
          WATCHBILL_URL: ${{ vars.WATCHBILL_URL }}
          WATCHBILL_KEY: ${{ secrets.WATCHBILL_KEY }}
          WATCHBILL_AGENT: respawn-${{ github.run_id }}
          TEAM: ${{ inputs.team }}
          ROLE: ${{ inputs.role }}
          INCIDENT: ${{ inputs.incident }}
          # GitHub kills a job after six hours. Stopping sooner gives the role up in good order.
          RUN_FOR: 345m
        run: |
          # Without a URL, `hold` would use an empty store on this runner.
          : "${WATCHBILL_URL:?Set the repository variable WATCHBILL_URL}"
          # Nothing that a name holds, or that the agent prints, may pass for a workflow command.
          resume=$(python3 -c 'import secrets; print(secrets.token_hex())')
          echo "::stop-commands::$resume"
          status=0
          timeout --foreground "$RUN_FOR" \
            .watchbill/.venv/bin/watchbill hold --summary="Replacement for $INCIDENT" \
            -- "$TEAM" "$ROLE" ./agent.sh || status=$?
          printf '\n::%s::\n' "$resume"
          if [ "$status" = 4 ]; then
            echo "::warning::This run did not get the role, or did not keep it."
            exit 0
          fi
          if [ "$status" = 124 ]; then
            echo "::notice::This run's time is up. Once the role is overdue, another starts."
            exit 0
          fi
          exit "$status"
