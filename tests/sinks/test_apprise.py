"""The sink that sends through Apprise, to receivers on loopback."""

import email
import email.policy
import html
import json
import logging
import os
import socket
import subprocess
import sys
import threading
from unittest.mock import Mock, patch

import pytest
from aiosmtpd.controller import Controller
from markdown_it import MarkdownIt

from tests.sinks.samples import alert, page, send_to
from tests.support.receiver import SECRET_PATH, receiving
from watchbill.sinks.https import TOO_SLOW

TEAMS_HOST = "default0.00.environment.api.powerplatform.com:443"
TEAMS = (
    f"https://{TEAMS_HOST}/powerautomate/automations/direct/cu/08/workflows/abc123"
    "/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=dummy"
)
MAIL = "from=a@acme.example&to=b@acme.example"


def as_json(receiver):
    return receiver.url.replace("http://", "json://")


@pytest.fixture
def refused():
    """The addresses that the mail server does not know."""
    return {"gone@acme.example"}


@pytest.fixture
def mailbox(refused):
    """Its URL, and the messages that it has got."""
    messages = []

    class Handler:
        async def handle_RCPT(self, server, session, envelope, address, options):
            if address in refused:
                return "550 No such user"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server, session, envelope):
            messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(Handler(), hostname="127.0.0.1", port=port, server_hostname="localhost")
    server.start()
    yield f"mailto://127.0.0.1:{port}?from=watchbill@acme.example&to=maya@acme.example", messages
    server.stop()


def test_an_email_is_plain_text_with_its_links(mailbox):
    url, messages = mailbox
    sent = page("<b>値班</b>")
    assert send_to("apprise", url, sent) is None
    (message,) = messages
    assert message.get_content_type() == "text/plain"
    assert "<b>値班</b>" in message["subject"]
    assert f"  Acknowledge: {sent.ack_url}" in message.get_content().splitlines()


@pytest.mark.parametrize(
    ("addresses", "place"),
    [
        ("maya@acme.example,gone@acme.example", 2),
        ("gone@acme.example,maya@acme.example&retry=2", 1),
        ("maya@acme.example&cc=gone@acme.example", 2),
        ("gone@acme.example&bcc=maya@acme.example", 1),
    ],
)
def test_an_address_that_is_refused_costs_the_others_nothing(
    world, mailbox, refused, addresses, place
):
    url, messages = mailbox
    world.ok(f"sinks add mail --kind apprise --url {url.replace('maya@acme.example', addresses)}")
    for role in "ab":
        world.ok(f"roles define acme {role} --sla-hours 1 --maintainer maya --escalate-to lead")

    def sweep(later):
        world.wait(later)
        messages.clear()
        world.run("escalate")
        return [(each["to"], each.get_content().split(":")[0]) for each in messages]

    assert sweep("2h") == [("maya@acme.example", "Watchbill, for maya")]
    assert sweep("1m") == []
    (sink,) = world.ok("sinks list --json").json
    assert sink["state"] == "failed"
    assert sink["error"] == f"E-Mail did not take the message for address {place} of 2"
    assert sweep("14m") == [("maya@acme.example", "Watchbill, for lead")]
    refused.clear()
    world.ok("sinks retry mail")
    assert [to for to, _ in sweep("1m")] == ["gone@acme.example"]
    assert world.ok("sinks list --json").json[0]["state"] == "ok"


def test_if_every_address_is_refused_it_is_retried(mailbox, refused):
    refused.add("maya@acme.example")
    assert not send_to("apprise", f"{mailbox[0]},gone@acme.example").permanent


def test_teams_gets_links_that_work_and_names_that_are_only_text():
    sent = page("<at>lead</at> *b*", runbook="https://wiki.example/a_(b)")
    with patch("requests.post", return_value=Mock(status_code=202)) as post:
        assert send_to("apprise", TEAMS, sent) is None
    assert post.call_args.args[0] == TEAMS.partition("?")[0]
    cards = [json.loads(each.kwargs["data"])["attachments"][0] for each in post.call_args_list]
    text = "".join(card["content"]["body"][-1]["text"] for card in cards)
    shown = MarkdownIt().render(text)
    for url in (sent.ack_url, sent.board_url, "https://wiki.example/a_%28b%29"):
        assert f'<a href="{html.escape(url)}">' in shown
    assert "*b*" in shown
    assert not any("entities" in card["content"]["msteams"] for card in cards)


def test_a_sweep_sends_one_message_to_each_recipient(world, receiver):
    world.ok(f"sinks add chat --kind apprise --url {as_json(receiver)}")
    for role, maintainer in (("a", "maya"), ("b", "maya"), ("c", "omar")):
        world.ok(f"roles define acme {role} --sla-hours 1 --maintainer {maintainer}")
    world.wait("2h")
    world.ok("escalate")
    assert sorted(each.json["message"].splitlines()[0] for each in receiver.requests) == [
        "Watchbill, for maya: 2 role alerts: 2 vacant",
        "Watchbill, for omar",
    ]
    assert {each.json["type"] for each in receiver.requests} == {"failure"}


def test_names_cannot_call_a_channel_or_mask_a_link(receiver):
    markup = ("@everyone", "<@123>", "<!channel>", "[a](https://b.example)")
    send_to("apprise", as_json(receiver), alert(" ".join(markup)))
    (sent,) = (each.json["title"] + each.json["message"] for each in receiver.requests)
    assert not [each for each in markup if each in sent]
    assert " ".join(markup) in sent.replace("\u200b", "")


@pytest.mark.parametrize("option", ["", "?optional=yes"])
def test_a_failure_is_retried_and_shows_nothing_of_the_url(world, receiver, caplog, option):
    caplog.set_level(logging.DEBUG)
    receiver.status = 404
    ran = [world.ok(f"sinks add chat --kind apprise --url {as_json(receiver)}{option}")]
    world.ok("roles define acme pager --sla-hours 1")
    world.wait("2h")
    ran += map(world.run, ("escalate", "sinks test chat", "sinks list --json", "doctor acme"))
    seen = "".join(each.out + each.err for each in ran) + caplog.text
    assert ran[3].json[0]["state"] == "retrying"
    assert "JSON did not take the message" in seen
    assert SECRET_PATH not in seen
    assert "127.0.0.1" not in seen


@pytest.mark.parametrize("setting", ["HTTP_PROXY", "all_proxy"])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_skips_the_proxy_and_other_exemptions_stay(receiver, setting, host):
    with receiving() as proxy:
        settings = {setting: proxy.url.removesuffix(SECRET_PATH), "NO_PROXY": "wb.example"}
        with patch.dict(os.environ, settings, clear=True):
            for _ in range(2):
                assert send_to("apprise", as_json(receiver).replace("127.0.0.1", host)) is None
            assert os.environ["no_proxy"] == f"wb.example,{host}"
        assert (len(receiver.requests), proxy.requests) == (2, [])


def test_a_redirect_is_not_followed(receiver):
    receiver.status, receiver.headers = 307, {"location": "/elsewhere"}
    assert send_to("apprise", as_json(receiver))
    assert len(receiver.requests) == 1


def test_slow_services_end_at_the_deadline_and_hold_up_no_other(receiver, mailbox):
    over = threading.Event()

    def drip(stream):
        stream.write(b"HTTP/1.0 200 OK\r\nx: ")
        while not over.wait(0.01):
            stream.write(b"x")

    receiver.reply = drip
    try:
        for _ in range(8):
            assert send_to("apprise", as_json(receiver), seconds=0.2) == TOO_SLOW
        assert send_to("apprise", mailbox[0]) is None
    finally:
        over.set()


@pytest.mark.parametrize(
    ("url", "named"),
    [
        (f"nosuch://host{SECRET_PATH}", "not one that Apprise can use"),
        (f"discord:{SECRET_PATH}", "not one that Apprise can use"),
        (f"json://hooks.example{SECRET_PATH}", "not encrypted"),
        (f"mailtos://u:p@smtp.acme.example?{MAIL}&mode=insecure", "not encrypted"),
        (f"mailtos://u:p@smtp.acme.example?{MAIL}&mode=INSECURE", "not encrypted"),
        (f"mailto://localhost?{MAIL}&smtp=smtp.acme.example", "not encrypted"),
        ("rsyslog://logs.example", "not encrypted"),
        ("dapnet://u:p@DF1ABC", "not encrypted"),
        ("aprs://DF1ABC:12345@DF1ABD", "not encrypted"),
        (f"kavenegar://{'a' * 24}/15551234567", "not encrypted"),
        ("mailtos://u:p@smtp.acme.example?to=lead", "no email address"),
        (f"workflows://{TEAMS_HOST}/abc123/dummy", "the whole URL"),
    ],
)
def test_a_bad_url_is_refused_and_not_quoted(world, url, named):
    ran = world.run(f"sinks add chat --kind apprise --url {url}")
    assert ran.code
    assert named in ran.err
    assert SECRET_PATH not in ran.err


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("ntfys://private-topic", "ntfy"),
        (f"https://discord.com/api/webhooks/{'1' * 18}/{'t' * 68}", "Discord"),
        ("mailtos://maya:dummy@smtp.acme.example?to=lead@acme.example", "E-Mail"),
        (f"mailtos://acme.example?{MAIL}&smtp=127.0.0.1&mode=insecure", "E-Mail"),
        (TEAMS, "Power Automate / Workflows (for MSTeams)"),
    ],
)
def test_a_listing_shows_only_the_services_name(world, url, target):
    assert world.ok(f"sinks add chat --kind apprise --url {url} --json").json["target"] == target


def test_reading_its_secret_does_not_import_apprise():
    program = """
import sys
from watchbill.fold.alerts.sinks import Sink, SinkKind
from watchbill.sinks.send import stored_address
sink = Sink(name="chat", kind=SinkKind.APPRISE, target="JSON")
stored_address(sink, lambda _: '{"url": "json://127.0.0.1:9"}')
sys.exit("apprise" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
