"""Four workers do a role's mail while they, and perhaps the service, are killed at random."""

import random
import time
from collections import Counter

from tests.support.serving import eventually

# A command has its message for as long as its lock is held, which ends with its last process.
SCRIPT = """
    exec 9> "../locks/$WATCHBILL_MESSAGE"
    flock -n 9 || echo "$WATCHBILL_MESSAGE" >> ../overlaps
    echo "$WATCHBILL_MESSAGE" >> ../runs
    sleep {seconds}; echo "did $(cat)"
"""


def work_through_kills(work, client, folder, messages, *, ttl, seconds, restart=None, every=1.0):
    """Returns how many times each thing happened."""
    client.define("acme", "deployer", policy="shared", max_attempts=100)
    (folder / "locks").mkdir()
    (runs := folder / "runs").touch()
    sent = {client.inbox_send("acme", "@deployer", "job", str(n)).name: n for n in range(messages)}
    script, dice, tally = SCRIPT.format(seconds=seconds), random.Random(), Counter()

    def start():
        tally["workers"] += 1
        return work(script, "--ttl", ttl, "--wait", agent=f"worker-{tally['workers']}")

    def begun():
        assert not [each.read("err") for each in workers if each.process.poll() is not None]
        return len(set(runs.read_text().split()))

    workers = [start() for _ in range(4)]
    while (before := begun()) < messages:
        # Work must get on between two kills, however slow the machine is.
        eventually(lambda at=before: begun() > at, 120)
        time.sleep(dice.uniform(0, every))
        if restart and tally["kills"] % 3 == 1:
            restart()
            tally["restarts"] += 1
        else:
            workers.pop(dice.randrange(4)).process.kill()
            workers.append(start())
        tally["kills"] += 1
    eventually(lambda: time.sleep(0.3) or not client.inbox("acme", "@deployer"), 120)

    assert not (folder / "overlaps").exists()
    archive = client.inbox("acme", "@deployer", archived=True)
    assert [(each.name, each.state) for each in archive] == [(name, "done") for name in sent]
    replies = sorted((each.reply_to, each.body) for each in client.inbox("acme"))
    assert replies == [(name, f"did {n}\n") for name, n in sent.items()]
    tally["runs"] = len(runs.read_text().split())
    return tally
