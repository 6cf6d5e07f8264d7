"""The scheduled sweep's metrics, which are billed for each hour in which they have a point.

So they stop once all has been well for a while. Their alarms keep their state through a gap, and
need zeros to recover, which is why the count of clean sweeps outlives the function's instance.
"""

from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from watchbill.operations.sweep import SweepReply
from watchbill.repository.context import Context
from watchbill.repository.heartbeats import load_clean_sweeps, store_clean_sweeps

# This many fill all that the alarms in infra/monitoring.yaml look at.
ZEROS = 15


def publish(ctx: Context, reply: SweepReply) -> None:
    counts = {"UndeliveredAlerts": reply.undelivered, "UnknownRoles": len(reply.unknown)}
    before = load_clean_sweeps(ctx)
    clean = 0 if any(counts.values()) else before + 1
    if clean > ZEROS:
        return
    if clean != before:
        # This comes first, so that no trouble is published without its zeros being owed.
        store_clean_sweeps(ctx, clean)
    metrics = EphemeralMetrics(namespace="Watchbill")
    for name, count in counts.items():
        if before >= ZEROS:
            # This is the last sweep's, without which the alarm would date the trouble too early.
            metrics.add_metric(name, MetricUnit.Count, 0)
        metrics.add_metric(name, MetricUnit.Count, count)
    metrics.flush_metrics()
