"""The HTTP app of a `World`, called without a socket."""

import asyncio
import json
from urllib.parse import urlencode

import httpx

from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest
from watchbill.fold.access import Scope
from watchbill.operations.catalog import BY_PATH
from watchbill.service.keys import create_key


def answered(scheduler, request):
    """A task that gives the response. To cancel it is to hang up."""
    hung_up = asyncio.get_running_loop().create_future()
    task = asyncio.create_task(scheduler.answer(request, hung_up))
    task.add_done_callback(lambda _: hung_up.cancel())
    return task


class Door:
    def __init__(self, world, function=None):
        self.app = App(world.service, function)
        _, self.key = create_key(world.ctx, "acme", Scope.ADMIN)

    def raw(self, method, path, query="", body=b"", key=None):
        bearer = f"Bearer {self.key if key is None else key}" if key != "" else ""
        return self.app.handle(HttpRequest(method, path, query, bearer, body, "http://127.0.0.1"))

    def send(self, call, key=None, /, **fields):
        """`call` is the path after `/v1/`. The team is acme unless another is named."""
        path, fields = f"/v1/{call}", {"team": "acme", **fields}
        if BY_PATH[path].method == "GET":
            return self.raw("GET", path, urlencode(fields, doseq=True), key=key)
        return self.raw("POST", path, body=json.dumps(fields).encode(), key=key)

    def ok(self, call, /, **fields):
        response = self.send(call, **fields)
        assert response.status == 200, response
        return json.loads(response.body)

    def answer(self, request):
        """For an `httpx.MockTransport`."""
        key = request.headers.get("authorization", "").removeprefix("Bearer ")
        query = request.url.query.decode()
        response = self.raw(request.method, request.url.path, query, request.read(), key)
        return httpx.Response(response.status, headers=response.headers, content=response.body)
