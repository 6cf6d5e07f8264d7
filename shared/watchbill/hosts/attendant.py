"""The process that a host keeps for each session: the plugin's MCP server.

Hooks arrive as calls to an unlisted tool. They are answered here, ahead of the MCP library, since
every tool call waits for the gate. All other messages are passed to the library through a pipe.

A session may have several attendants, as Codex starts one for each subagent. The one that has the
session's lock leads it, and the others pass it their hooks.
"""

import fcntl
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import psutil
from mcp.server import MCPServer

from watchbill.client.client import Client
from watchbill.client.sessions import Tenure, new_session
from watchbill.client.steps import in_background
from watchbill.hosts import channel, words
from watchbill.hosts.conversation import Conversation
from watchbill.hosts.host import HOOK_TOOL, NAME, Event, Json
from watchbill.hosts.plugin import Binding, Plugin
from watchbill.hosts.seat import State
from watchbill.hosts.session import Session
from watchbill.mcp.server import mcp_server
from watchbill.mcp.session import McpSession

# The hooks around each tool call do not wait, so they need no thread.
_QUICK = ("PreToolUse", "PostToolUse", "PostToolBatch")
# A dying host closes its pipes a moment before it is seen to be dead.
DYING_SECONDS = 0.05


class Answer(msgspec.Struct):
    output: Json
    tenure: Tenure | None = None


class Attendant:
    def __init__(self, plugin: Plugin, role: Binding, client: Client) -> None:
        self._plugin, self._role, self._client = plugin, role, client
        self._host_process = psutil.Process(os.getppid())
        self._key: str | None = None
        self._session: Session | None = None
        self._lock = threading.Lock()
        self._join(None)

    def answer(self, event: Event) -> Json:
        self._join(event)
        if self._session:
            return self._session.answer(event)
        assert self._key
        answer = msgspec.json.decode(
            channel.ask(self._key, msgspec.json.encode(event)), type=Answer
        )
        # This process's tools act on the leader's tenure.
        held = self._client.sessions.held
        if answer.tenure:
            held[answer.tenure.key] = answer.tenure
        else:
            held.clear()
        return answer.output

    def close(self) -> None:
        if self._session and self._key:
            self._session.close()
            _remove_files(self._key)

    def _join(self, event: Event | None) -> None:
        with self._lock:
            if self._key:
                return
            host, pid = self._plugin.host, self._host_process.pid
            if key := host.session_key(pid, event):
                self._key, lock = key, os.open(channel.address(key, "lock"), os.O_CREAT, 0o600)
                try:
                    self._lead(lock, key, fcntl.LOCK_NB)
                except BlockingIOError:
                    in_background(partial(self._lead, lock, key, 0))

    def _lead(self, lock: int, key: str, flags: int) -> None:
        fcntl.flock(lock, fcntl.LOCK_EX | flags)
        _remove_files(key)
        conversation = Conversation(self._plugin.host, self._host_process)
        self._session = Session(self._plugin, self._role, self._client, conversation, key)
        listener = socket.create_server(str(channel.address(key)), family=socket.AF_UNIX)
        in_background(partial(_listen, listener, self._session))


def _remove_files(key: str) -> None:
    for path in channel.address(key).parent.glob(f"{key}.*"):
        # A follower may be waiting for the lock.
        if path.suffix != ".lock":
            path.unlink(missing_ok=True)


def _listen(listener: socket.socket, session: Session) -> None:
    def reply(line: socket.socket) -> None:
        with line, line.makefile("rb") as incoming:
            output = session.answer(msgspec.json.decode(incoming.readline(), type=Event))
            standing = session.seat.standing
            answer = Answer(output, standing.tenure if standing.state is State.HELD else None)
            line.sendall(msgspec.json.encode(answer) + b"\n")

    while True:
        in_background(partial(reply, listener.accept()[0]))


class Relay:
    """It takes over stdin and stdout, and leaves pipes in their place for the MCP library."""

    def __init__(self, attendant: Attendant | None) -> None:
        self._attendant, self._writing = attendant, threading.Lock()
        self._from_host, self._to_host = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        (its_input, to_library), (from_library, its_output) = os.pipe(), os.pipe()
        os.dup2(its_input, 0)
        os.dup2(its_output, 1)
        self._to_library = os.fdopen(to_library, "wb")
        in_background(partial(self._pass_back, from_library))

    def run(self) -> None:
        """Returns when the host has closed the server, or has died."""
        for line in self._from_host:
            match _parsed(line):
                case {"method": "tools/call", "id": id, "params": {"name": name} as call} if (
                    name == HOOK_TOOL
                ):
                    event = _event_in(call)
                    if event.hook_event_name in _QUICK:
                        self._answer(id, event)
                    else:
                        in_background(partial(self._answer, id, event))
                case _:
                    self._to_library.write(line)
                    self._to_library.flush()

    def _answer(self, id: object, event: Event) -> None:
        try:
            output = self._attendant.answer(event) if self._attendant else {}
        except Exception as error:  # noqa: BLE001 - Codex would run the tool if its hook failed
            output = words.failure(event, error)
        result = {"content": [{"type": "text", "text": msgspec.json.encode(output).decode()}]}
        reply = {"jsonrpc": "2.0", "id": id, "result": {"resultType": "complete", **result}}
        self._send(msgspec.json.encode(reply) + b"\n")

    def _pass_back(self, descriptor: int) -> None:
        for line in os.fdopen(descriptor, "rb"):
            self._send(line)

    def _send(self, line: bytes) -> None:
        with self._writing, suppress(BrokenPipeError):
            self._to_host.write(line)
            self._to_host.flush()


def _parsed(line: bytes) -> object:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(line)
    return None


def _event_in(call: Json) -> Event:
    event = msgspec.convert(call["arguments"], Event)
    # This is how Codex tells a subagent from the main conversation.
    if (thread := call.get("_meta", {}).get("threadId", event.session_id)) != event.session_id:
        event.agent_id = thread
    return event


def attend(plugin: Plugin) -> NoReturn:
    """In a project that has no role, it offers no tools and lets every call through."""
    role = plugin.binding_for(Path.cwd())
    if role is None:
        _serve(MCPServer(NAME, log_level="WARNING"), None)
    with role.backend():
        client = Client.from_env(agent=role.agent, session=new_session())
        server = mcp_server(McpSession(client, role.ttl), role.team, role.ttl, words.INSTRUCTIONS)
        # The model must not undo an eviction.
        server.remove_tool("claim")
        _serve(server, Attendant(plugin, role, client))


def _serve(server: MCPServer[Any], attendant: Attendant | None) -> NoReturn:
    relay, over = Relay(attendant), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: over.set())
    for job in (server.run, relay.run):
        in_background(job).add_done_callback(lambda _: over.set())
    over.wait()
    time.sleep(DYING_SECONDS)
    try:
        if attendant:
            attendant.close()
    finally:
        sys.stderr.flush()
        # An ordinary exit would wait for the threads that read stdin.
        os._exit(0)
