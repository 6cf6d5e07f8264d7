"""Counts what is asked of a store. On DynamoDB each of these calls is one request."""

import threading
from collections import Counter

from tests.support.stores import Watched


class Tally(Watched):
    """`read` counts items by the kind of their partition, and `written` all that were written."""

    def __init__(self, store):
        super().__init__(store)
        self._lock = threading.Lock()
        self.clear()

    def clear(self):
        self.calls, self.read, self.written = [], Counter(), 0

    def __getattr__(self, name):
        value = super().__getattr__(name)
        if name not in ("get", "page", "page_due", "due", "commit", "merge"):
            return value

        def call(first, /, *arguments, **options):
            result = value(first, *arguments, **options)
            with self._lock:
                self._count(name, first, result)
            return result

        return call

    def _count(self, name, first, result):
        match name:
            case "get":
                self.read[first.partition.partition("#")[0]] += result is not None
            case "page" | "page_due":
                self.read[first.partition("#")[0]] += len(result.items)
            case "due":
                self.read["index"] += len(result.entries)
            case _:
                self.written += len(first) if name == "commit" else 1
