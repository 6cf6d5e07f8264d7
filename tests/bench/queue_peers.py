"""Celery and RQ doing the `queues` benchmark's work. It runs in their own environment."""

import os
import statistics
import subprocess
import sys
import time

from celery import Celery

REDIS = os.environ["BENCH_REDIS"]

app = Celery("queue_peers", broker=REDIS, backend=REDIS)
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=1)


@app.task(name="echo")
def echo(body):
    return body


def celery_rate(count):
    began = time.perf_counter()
    results = [echo.delay(str(number)) for number in range(count)]
    assert [each.get(timeout=60) for each in results] == list(map(str, range(count)))
    return count / (time.perf_counter() - began)


def celery_round_trip(count):
    times = []
    for _ in range(count):
        began = time.perf_counter()
        assert echo.delay("ping").get(timeout=60) == "ping"
        times.append(time.perf_counter() - began)
        time.sleep(0.005)
    return statistics.median(times)


def rq_rate(count):
    from redis import Redis
    from rq import Queue

    queue, began = Queue(connection=Redis.from_url(REDIS)), time.perf_counter()
    before = queue.finished_job_registry.count
    for _ in range(count):
        queue.enqueue(subprocess.check_call, ["true"])
    while queue.finished_job_registry.count < before + count:
        time.sleep(0.02)
    return count / (time.perf_counter() - began)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](int(sys.argv[2])))
