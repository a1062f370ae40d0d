"""A notice when a trouble starts, one a day while it lasts, and one when it is over."""

import json

import pytest
from support.notices import news, take_news

from tidewheel.operations.notify.webhooks import format_for

PIPELINE = """
class Load(tw.TaskDay):
    shop = tw.Parameter(default="a")
    settles_after = 0

    def run(self):
        if trial("bad") or trial(f"bad_{self.shop}") or trial(self.date_str):
            raise ValueError("@everyone <users/all> ``` [x](http://127.0.0.1/) " + "é" * 5000)
        self.output().write_json(1)

@tw.requires(Load)
class Report(tw.TaskDay):
    rebuild_policy = "ask"

    def run(self):
        self.output().write_json("first")
"""


@pytest.fixture
def told(quick, webhook):
    """Runs a command at a day and hour of November, and gives the notices."""
    quick.pipeline(PIPELINE, f'timezone = "UTC"\n{webhook.settings}')

    def told(day, hour, *words):
        quick.at(f"2026-11-{day:02}T{hour:02}:00Z").cli(*words)
        return take_news(webhook)

    return told


def test_an_hourly_failure_is_told_once_a_day_and_at_its_end(quick, told, webhook):
    quick.arm("bad")
    hours = [(3, 6), (3, 7), (4, 5), (4, 6), (4, 7)]
    said = [told(day, hour, "run", "Load", "--date", f"2026-11-0{day - 1}") for day, hour in hours]
    assert said == [["1 task failed"], [], [], ["still: 1 task failed"], []]
    quick.disarm("bad")
    assert told(4, 8, "run", "Load", "--date", "2026-11-01") == []
    quick.cli("run", "Load", "--date", "2026-11-03")
    (post,) = webhook.posts
    assert take_news(webhook) == ["1 task left undone"]
    assert "has not made up for Load(date_value=2026-11-02" in post["text"]
    assert "To make it: tidewheel run Load --date 2026-11-02\n" in post["text"]
    assert told(5, 9, "run", "Load", "--date", "2026-11-04") == ["still: 1 task left undone"]
    assert told(5, 10, "run", "Load", "--date", "2026-11-02") == ["resolved: 1 task left undone"]


def test_a_day_left_undone_hides_no_new_failure_and_ends_when_it_is_accepted(quick, told):
    job = ("run", "Load", "--last", 1)
    quick.arm("2026-11-02")
    assert told(3, 6, *job) + told(4, 6, *job) == ["1 task failed", "1 task left undone"]
    quick.arm("2026-11-04")
    assert told(5, 1, *job) == ["1 task failed"]
    quick.cli("accept", "Load", "--date", "2026-11-02")
    assert told(5, 2, *job) == ["resolved: 1 task left undone"]


def test_a_failed_snapshot_ends_as_a_gap(quick, told):
    quick.edit("pipeline.py", "settles_after = 0", "snapshot = True")
    quick.arm("2026-11-02")
    said = [told(day, 6, "run", "Load", "--date", "today") for day in (2, 3, 4)]
    assert said == [["1 task failed"], ["1 gap"], []]


def test_other_jobs_neither_end_a_trouble_nor_hide_their_own(quick, told):
    quick.arm("2026-11-01")
    assert told(5, 1, "run", "Load", "--last", 7) == ["1 task failed"]
    assert told(5, 2, "run", "Load", "--date", "yesterday") == []
    assert told(5, 3, "run", "Load", "--last", 7) == []
    quick.arm("bad_b")
    assert told(5, 4, "run", "Load", "--last", 1, "--shop", "b") == ["1 task failed"]
    assert told(6, 2, "run", "Load", "--date", "yesterday") == ["still: 1 task failed"]
    assert told(20, 2, "run", "Load", "--date", "yesterday") == []  # nobody has run them for weeks


def test_a_held_task_is_told_until_it_is_accepted(quick, told):
    words = ("Report", "--date", "2026-11-02")
    assert told(3, 1, "run", *words) == []
    quick.edit("pipeline.py", '"first"', '"second"')
    assert told(3, 2, "run", *words) == ["1 task held"]
    assert told(3, 3, "run", *words, "--check", "exists") == told(3, 4, "run", *words) == []
    quick.cli("accept", *words)
    assert told(3, 5, "run", "Load", "--last", 1) == ["resolved: 1 task held"]
    quick.edit("pipeline.py", '"second"', '"third"')
    quick.env["TIDEWHEEL_NOTIFY__ON_HELD"] = "false"
    assert told(3, 6, "run", *words) == []


def test_jobs_that_cannot_import_share_one_trouble(quick, told):
    quick.edit("pipeline.py", "class Load", "import absent\nclass Load")
    assert told(3, 1, "run", "Load", "--last", 1) == ["the run could not go on"]
    assert told(3, 2, "run", "Report", "--last", 1) == told(3, 3, "run", "Load", "--last", 1) == []
    quick.edit("pipeline.py", "import absent\n", "")
    assert told(3, 4, "run", "Load", "--last", 1) == ["resolved: the run could not go on"]


def test_a_notice_that_was_not_taken_is_sent_by_the_next_run_on_that_channel_only(
    quick, webhook, mail_server
):
    inbox = mail_server()
    quick.pipeline(PIPELINE, f'{inbox.settings}email = "ops@example.com"\nwebhook = "{webhook.url}"')
    quick.at("2026-11-03T06:00Z").arm("bad")
    webhook.status = 503
    assert "could not be sent" in quick.cli("run", "Load", "--last", 1).stderr
    quick.disarm("bad")
    quick.cli("run", "Load", "--last", 1)
    webhook.status, webhook.posts = 200, []
    for _ in range(2):
        assert quick.cli("run", "Load", "--last", 1).status == 0
    expected = ["1 task failed", "resolved: 1 task failed"]
    assert take_news(webhook) == news(mail["Subject"] for mail in inbox.mails) == expected


def test_a_ledger_that_cannot_be_opened_is_told_of_once(quick, told):
    ledger = quick / ".tidewheel/ledger.sqlite"
    quick.write(ledger, "no database" * 100)
    assert told(3, 1, "run", "Load", "--last", 1) == ["the run could not go on"]
    assert told(3, 2, "run", "Load", "--last", 1) == []
    ledger.unlink()
    assert told(3, 3, "run", "Load", "--last", 1) == ["resolved: the run could not go on"]
    assert told(3, 4, "run", "Load", "--last", 1) == []


def test_the_heartbeat_follows_each_good_run(quick, webhook):
    quick.pipeline(PIPELINE, f'[notify]\nheartbeat = "{webhook.url}"')
    statuses = [quick.cli("run", "Load", "--last", 1).status for _ in range(2)]
    quick.arm("bad")
    statuses += [quick.cli(verb, "Load", "--last", 2).status for verb in ("run", "plan")]
    assert (statuses, webhook.gets, webhook.posts) == ([0, 0, 1, 0], ["/hook-t0ken"] * 2, [])
    webhook.status = 404
    result = quick.cli("run", "Load", "--last", 1)
    assert (
        result.status == 0 and "heartbeat could not be sent" in result.stderr and "t0ken" not in result.text
    )


def post_in(shape, quick, webhook):
    quick.pipeline(PIPELINE, f'{webhook.settings}webhook_format = "{shape}"')
    quick.arm("bad")
    quick.cli("run", "Load", "--last", 3)
    (post,) = webhook.posts
    return post


def test_discord_gets_a_short_text_that_mentions_no_one(quick, webhook):
    post = post_in("discord", quick, webhook)
    assert post == {"content": post["content"], "allowed_mentions": {"parse": []}}
    assert len(post["content"]) <= 2000 and post["content"].count("```") == 2
    assert "3 tasks failed" in post["content"]


def test_google_chat_gets_no_field_but_text(quick, webhook):
    post = post_in("google-chat", quick, webhook)
    assert list(post) == ["text"] and len(post["text"].encode()) <= 4096
    assert "users/all" in post["text"] and "<users/all>" not in post["text"]


def test_teams_gets_an_adaptive_card_without_markdown(quick, webhook):
    post = post_in("teams", quick, webhook)
    (attachment,) = post["attachments"]
    assert (post["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    assert {block["type"] for block in attachment["content"]["body"]} == {"RichTextBlock"}
    assert len(json.dumps(post, ensure_ascii=False).encode()) < 28_000


@pytest.mark.parametrize(
    ("host", "shape"),
    [
        ("discord.com", "discord"),
        ("notdiscord.com", "json"),
        ("chat.googleapis.com", "google-chat"),
        ("shop.webhook.office.com", "teams"),
        ("default1.a7.environment.api.powerplatform.com:443", "teams"),
        ("hooks.slack.com", "json"),
    ],
)
def test_the_address_tells_the_service(host, shape):
    assert format_for(f"https://{host}/hook") == shape
