"""What a caller without a key can cost."""

import gzip
import json
import re

import pytest

from tests.support.http import Door
from watchbill.api.app import App
from watchbill.api.exchange import HttpRequest
from watchbill.fold.access import Scope, bearer
from watchbill.operations.base import Function
from watchbill.service import keys_cache
from watchbill.service.keys import create_key


def get(app, path, query="", authorization="", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return app.handle(HttpRequest("GET", path, query, authorization, headers=headers))


def unknown(number):
    return bearer(f"{number:012x}", "0" * 64)


@pytest.mark.parametrize("path", ["/", "/openapi.json"])
def test_a_large_page_is_compressed_and_is_not_sent_twice(world, path):
    plain = get(App(world.service), path)
    packed = get(App(world.service), path, accept_encoding="br, gzip")
    assert "content-encoding" not in plain.headers
    assert packed.headers["content-encoding"] == "gzip"
    assert len(gzip.decompress(packed.body)) == len(plain.body) > 3 * len(packed.body)
    assert "max-age=300" in packed.headers["cache-control"]
    again = get(App(world.service), path, if_none_match=packed.headers["etag"])
    assert (again.status, again.body) == (304, b"")
    assert "content-security-policy" not in again.headers
    elsewhere = App(world.service, urls={Function.ADMIN: "https://admin.example"})
    assert get(elsewhere, path, if_none_match=packed.headers["etag"]).status == 200


@pytest.mark.parametrize(
    ("header", "taken"),
    [("GZIP", True), ("gzip;q=0.5", True), ("gzip;q=0", False), ("gzip; q=0.0, br", False)],
)
def test_gzip_is_sent_only_to_a_caller_that_takes_it(world, header, taken):
    response = get(App(world.service), "/", accept_encoding=header)
    assert ("content-encoding" in response.headers) == taken


def test_each_copy_of_the_board_has_a_nonce_of_its_own(world):
    app = App(world.service)
    assert len({re.search(rb'nonce="(.+?)"', get(app, "/").body)[1] for _ in range(2)}) == 2


def test_the_description_follows_the_prefix(world):
    app = App(world.service)
    for prefix in ("/a", "/b", "/a"):
        paths = json.loads(get(app, "/openapi.json", x_forwarded_prefix=prefix).body)["paths"]
        assert paths["/v1/claim"]["servers"] == [{"url": prefix}]


def test_an_unknown_key_costs_one_read_for_a_while_and_a_new_key_works_at_once(world):
    door = Door(world)
    world.store.calls.clear()
    assert {door.send("roles", unknown(1)).status for _ in range(20)} == {401}
    assert len(world.store.calls) == 1
    assert door.send("roles", create_key(world.ctx, "acme", Scope.READ)[1]).status == 200
    world.wait("11s")
    world.store.calls.clear()
    assert door.send("roles", unknown(1)).status == 401 and len(world.store.calls) == 1


def test_unknown_keys_take_bounded_memory_and_push_out_no_real_one(world, monkeypatch):
    monkeypatch.setattr(keys_cache, "MOST_UNKNOWN", 5)
    door = Door(world)
    door.ok("roles")
    for number in range(50):
        door.send("roles", unknown(number))
    assert len(door.app.authenticator._unknown) <= 5
    world.store.calls.clear()
    assert door.app.authenticator.admit(door.key) and not world.store.calls


def test_head_is_a_get_and_never_writes(world):
    door = Door(world)
    got, head = (door.raw(method, "/v1/roles", "team=acme") for method in ("GET", "HEAD"))
    assert head == got and head.status == 200
    assert door.raw("HEAD", "/v1/roles", "team=acme", key="").status == 401
    assert door.raw("HEAD", "/v1/claim").status == 405
