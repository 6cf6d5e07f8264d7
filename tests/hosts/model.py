"""A scripted model on loopback, with the Messages API for Claude Code and Responses for Codex."""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.support.serving import eventually

SUMMARY = "The conversation so far, as the model summed it up."
_ids = count(1)


@dataclass
class Say:
    text: str


@dataclass
class Call:
    tool: str
    arguments: dict = field(default_factory=dict)
    # Codex names an MCP tool's server apart from the tool.
    namespace: str | None = None


@dataclass
class Refuse:
    """Every request gets this status, until the script is replaced."""

    status: int = 429


@dataclass
class Request:
    at: float
    body: dict

    @property
    def conversation(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def text(self):
        return "\n".join(_strings(self.conversation))

    @property
    def news(self):
        """What the model is shown that follows its own last words."""
        items = self.conversation
        own = [n for n, item in enumerate(items) if _is_models(item)]
        return "\n".join(_strings(items[own[-1] + 1 :] if own else items))


class Model:
    """Each request that offers tools takes a step. A step may be a function of the request."""

    def __init__(self):
        self.requests, self._steps = [], deque()
        # A request that a test has seen must not take a step of the test's next script.
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def will(self, *steps):
        with self._lock:
            self._steps = deque(steps)

    def shown(self, text, since=0, seconds=30):
        """The first request, from number `since` on, that has this text as news."""
        return eventually(
            lambda: next((each for each in self.requests[since:] if text in each.news), None),
            seconds,
        )

    def finished(self):
        eventually(lambda: not self._steps)

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, body):
        request = Request(time.monotonic(), body)
        if not body.get("tools"):
            return Say(SUMMARY)
        with self._lock:
            self.requests.append(request)
            if not self._steps:
                return Say(SUMMARY)
            step = self._steps[0] if isinstance(self._steps[0], Refuse) else self._steps.popleft()
        return step(request) if callable(step) else step


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        stream = _STREAMS.get(self.path.partition("?")[0])
        step = self.server.model.answer(body) if stream else Refuse(404)
        if isinstance(step, Refuse):
            error = {"type": "rate_limit_error", "message": "The script refuses this request."}
            self._send(step.status, "application/json", json.dumps({"error": error}))
        else:
            events = stream(step, body["model"], next(_ids))
            lines = (f"event: {k}\ndata: {json.dumps({'type': k, **v})}\n\n" for k, v in events)
            self._send(200, "text/event-stream", "".join(lines))

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _messages(step, model, number):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    yield "message_start", {"message": message | {"content": [], "usage": usage}}
    if isinstance(step, Say):
        opening, reason = {"type": "text", "text": ""}, "end_turn"
        rest = {"type": "text_delta", "text": step.text}
    else:
        opening = {"type": "tool_use", "id": f"toolu_{number}", "name": step.tool, "input": {}}
        reason = "tool_use"
        rest = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    yield "content_block_start", {"index": 0, "content_block": opening}
    yield "content_block_delta", {"index": 0, "delta": rest}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": usage}
    yield "message_stop", {}


def _responses(step, model, number):
    response = {"id": f"resp_{number}", "model": model}
    yield "response.created", {"response": response}
    if isinstance(step, Say):
        item = {"type": "message", "role": "assistant", "id": f"msg_{number}"}
        item["content"] = [{"type": "output_text", "text": step.text}]
    else:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": step.tool}
        item |= {"namespace": step.namespace, "arguments": json.dumps(step.arguments)}
    yield "response.output_item.done", {"item": item}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield "response.completed", {"response": response | {"usage": usage}}


_STREAMS = {"/v1/messages": _messages, "/v1/responses": _responses}


def _is_models(item):
    return item.get("role") == "assistant" or item.get("type") == "function_call"


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
