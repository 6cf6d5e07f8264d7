#!/bin/sh
# A stand-in for an AI agent, for `watchbill work`. It does a job in six steps and saves a checkpoint
# after each, so that a successor can go on from there. Its stdin is the job, and its stdout the reply.
set -e
job=$(cat)
finished=$(cat "$WATCHBILL_CHECKPOINT")
for step in $(seq $((finished + 1)) 6); do
    sleep 0.8
    echo "$step" | watchbill checkpoint save "$WATCHBILL_TEAM" "$WATCHBILL_ROLE" - > /dev/null
    echo "$WATCHBILL_AGENT did step $step of 6" >&2
done
echo "$job is built"
