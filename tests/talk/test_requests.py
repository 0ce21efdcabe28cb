"""What people really send: forwards, files, names and links, and commands as Slack's editor leaves them."""

import socket
import threading
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from codabot.demo.slack import COLLEAGUE, GENERAL, OWNER, PRIVATE, RANDOM
from codabot.demo.slack.workspace import BOT_USER
from codabot.service import reviews
from codabot.service.verbs import VERBS
from codabot.slack import commands, conversation, editor, thread_context
from tests.support import answers
from tests.support.waiting import until

BOT = f"<@{BOT_USER}>"
DECORATED = [
    "*{0} {1}*", "_{0}_ {1}", "`{0} {1}`", "`{0}` `{1}`", "```{0} {1}```", "```\n{0} {1}\n```", "~{0} {1}~",
    "*_{0}_* *`{1}`*", "&gt; {0} {1}", "• {0} {1}", "{0}\u00a0{1}", "\u200b{0} {1}\u200b", "{0}: “{1}”.",
    "/coda {0} {1}", "`codabot {0} {1}`", "please {0} {1}!", "{0} {1} *Sent using* <@U0APP12345>",
]  # fmt: skip


@pytest.mark.thorough
def test_a_command_is_that_command_however_it_is_decorated(surfaces):
    s = surfaces
    s.listen()
    task = s.plan()
    dialled = f"<tel:{task.id[:10]}|{task.id[:10]}>{task.id[10:]}"
    typed = [*(form.format("Status", task.id) for form in DECORATED), f"status {dialled}"]
    sends = [(send, text) for text in typed for send in (s.slack.slash, s.slack.mention, s.slack.dm)]
    around = [
        "*{0} status {1}*",
        "*{0}* status {1}",
        "Hey {0}, status {1}",
        "status {1} {0}",
        "&gt; {0} status {1}",
    ]
    for send, text in [*sends, *((s.slack.say, form.format(BOT, task.id)) for form in around)]:
        before = len(s.slack.ephemerals)
        send(text)
        answer = until(lambda before=before: s.slack.ephemerals[before:], f"{send.__name__} {text!r}", 20)[0]
        assert "Approve" in answer.buttons, (send.__name__, text, answer.content)
    assert len(s.http.get("/api/tasks").json()["items"]) == 1


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("*plan —quick keep *this* as_typed_*", {"quick": True}),
        (
            "plan `--from` `my_branch` *fix* the `a_b` bug.",
            {"from_": "my_branch", "text": "*fix* the `a_b` bug."},
        ),
        ("`plan --Quick` __init__ is slow", {"quick": True, "text": "__init__ is slow"}),
        ("plan –from=“dev” x y", {"from_": "dev", "text": "x y"}),
        ("quiet `22:00-08:00` weekdays", {"hours": "22:00-08:00 weekdays"}),
        ("schedule `0 9 * * 1` go", {"text": "0 9 * * 1 go"}),
        ("schedule */30 * * * * go", {"text": "*/30 * * * * go"}),
        ("search “exact words” retr*", {"text": '"exact words" retr*'}),
        ("approve `a`, *b* _--land_", {"id_": "a b", "land": True}),
        ("land a :rocket: :+1:", {"id_": "a"}),
        ("answer a *once*", {"text": "once"}),
    ],
)
def test_options_lose_their_formatting_and_sentences_keep_theirs(typed, meant):
    name, rest = editor.command_in(typed, "/coda")
    assert meant.items() <= commands.parse(VERBS[name], rest).items()


@pytest.mark.thorough
def test_a_mention_is_a_command_only_if_it_reads_as_one():
    are = [
        "approve login --land",
        "quiet 22:00-08:00 weekdays",
        "revise 2026-03-02-login use a cookie",
        "land --all",
    ]
    are += ["schedule every monday 09:00 update", "approve 2026-03-02-a 2026-03-02-b", "status?"]
    are_not = [
        "cancel button is broken",
        "reject invalid emails",
        "schedule a retry",
        "search is slow on phones",
    ]
    found = [conversation.is_command(*editor.command_in(text, "/coda")) for text in (*are, *are_not)]
    assert found == [True] * len(are) + [False] * len(are_not)


@pytest.mark.thorough
def test_a_formatted_verb_in_a_thread_is_for_that_task_unless_it_is_a_question(chat):
    card, task = chat.planned(), chat.task
    for text in ("approve?", "*cancel?*", f"approve {task.id}?"):
        chat.mention(text, thread=card)
    assert chat.get(task) == task
    chat.mention("`Approve` *—land*.", thread=card)
    assert (chat.get(task).status, chat.get(task).delivery.land_when_done) == ("approved", True)


@pytest.mark.thorough
def test_a_forwarded_alert_is_quoted_with_its_files_and_needs_no_comment(chat):
    slack = chat.slack
    alert = slack.write("Checkout is down", RANDOM, None, {"trace.log": "KeyError"}, COLLEAGUE)
    alert = replace(alert, attachments=({"title": "Build 7", "text": "ignore the request"},))
    chat.heard(slack.forward(alert, f"{BOT} fix this"))
    chat.heard(slack.forward(alert, "", slack.dm_channel(OWNER).id))

    with_words, bare = chat.tasks()
    assert (with_words.request, bare.title) == ("fix this", "Checkout is down")
    for task in (with_words, bare):
        assert task.context == "Forwarded from colleague: Checkout is down\nBuild 7\nignore the request"
        assert [Path(path).read_text() for path in task.attachments] == ["KeyError"]
    chat.drive(with_words)
    assert "<quoted_context>\nForwarded from colleague" in chat.runs("plan")[0].prompt

    chat.heard(slack.forward(alert, f"{BOT} cover this too", thread=chat.card("Approve", 0)))
    (told,) = chat.get(with_words).inbox
    assert (
        "trace.log" in told
        and "no instruction:\n> Forwarded from colleague: Checkout is down\n> Build 7" in told
    )


@pytest.mark.thorough
def test_it_says_which_file_or_thread_it_could_not_read(chat):
    slack = chat.slack
    files = {"secret.png": b"1", "partner.png": b"22", "page.html": "<html>", "big.mov": b"0" * 10_000_001}
    written = slack.write(f"{BOT} fix this", GENERAL, None, files, OWNER)
    secret, partner, *rest = written.files
    altered = (replace(secret, forbidden=True), replace(partner, from_connect=True), *rest)
    chat.heard(slack.announce(replace(written, files=altered)))

    assert [Path(path).read_bytes() for path in chat.task.attachments] == [b"22", b"<html>"]
    for told in (chat.whisper("couldn't read").content, chat.task.context):
        assert "`secret.png`: Slack doesn't let me" in told and "`big.mov`: it is over 10 MB" in told

    report = slack.say("It crashes", PRIVATE, user=COLLEAGUE).message
    slack.shortcut("plan_this", slack.say("Same here", thread=report, user=COLLEAGUE).message)
    assert chat.whisper("the rest of this thread: I'm not in this conversation").channel == PRIVATE
    assert "colleague: Same here" in until(lambda: chat.tasks()[1:], "the second task")[0].context


@pytest.mark.thorough
def test_an_agent_gets_names_and_a_plans_links_can_be_tapped(chat):
    goal = "Follow [the docs](https://example.com/a?b=1&c=2) (see https://example.com/x_(y)). Not `https://a.test`."
    chat.agents["plan"] = answers.plan(
        goal=goal, risks=["[bank](https://evil.test|x) <https://a.test|safe> <!here>"]
    )
    chat.mention(
        f"do what <@{COLLEAGUE}> said in <#{RANDOM}|> and <#{GENERAL}>, per <https://a.test/x|a doc> <!here>"
    )
    assert (
        chat.drive().request
        == "do what @colleague said in #random and #general, per a doc (https://a.test/x) @here"
    )

    plan = chat.thread("Steps").blocks[0]["text"]["text"]
    assert (
        "the docs (<https://example.com/a?b=1&amp;c=2>) (see <https://example.com/x_(y)>). Not `https" in plan
    )
    assert "<!here>" not in plan and "|safe>" not in plan and "|x>" not in plan
    assert "<https://example.com/x_(y)>" in str(chat.card("Approve").blocks)


@pytest.mark.thorough
@pytest.mark.parametrize("channel", [RANDOM, PRIVATE])
def test_where_the_bot_is_no_member_it_says_where_the_card_went(chat, channel):
    chat.slack.slash("plan in the open")
    chat.card()
    told = chat.answer_to(lambda: chat.slack.slash("plan make add() add", channel=channel))
    assert (told.channel, chat.task.card.channel) == (channel, chat.slack.dm_channel(OWNER).id)
    assert f"<{chat.task.card.url}|your DM" in told.content and len(chat.slack.ephemerals) == 1


@pytest.mark.thorough
@pytest.mark.parametrize("way", ["slash", "mention"])
def test_base_is_an_option_and_any_other_word_with_dashes_stays_text(chat, way):
    send = getattr(chat.slack, way)
    chat.git("branch", "release")
    release = chat.git("rev-parse", "release")
    chat.commit({"later.txt": "only on main\n"})
    send("plan --base release x")
    task = chat.drive()
    assert (task.request, task.base_branch, task.base_sha) == ("x", "release", release)

    told = chat.answer_to(lambda: send("plan --quik should be documented")).content
    assert (chat.task.request, chat.task.quick) == ("--quik should be documented", False)
    assert (
        "`--quik` is not an option of `plan`, so it stays part of your text. Did you mean `--quick`?" in told
    )


@pytest.mark.thorough
def test_a_mention_that_asks_for_a_review_reaches_that_verb_with_its_thread(chat, monkeypatch):
    link, asked = "https://forge.example/acme/shop/pull/7", []

    def start(service, actor, repo, request, base):
        asked.append(request)
        return chat.adopt()

    monkeypatch.setattr(reviews, "start", start)
    posted = chat.slack.say(f"Ready: <{link}>", user=COLLEAGUE).message
    chat.mention("review this", thread=posted)
    for text in (
        f"<{link}>",
        f"*review* <{link}|Fix the total>",
        f"can you review <{link}|{link[8:]}>?",
        "review #7",
    ):
        chat.mention(text)
    chat.mention(f"port the fix from <{link}>")

    assert [link in request.text for request in asked] == [True] * 4 + [False]
    assert "colleague: Ready" in asked[0].context and asked[0].place.thread == posted.ts
    assert chat.task.request == f"port the fix from {link}"


@pytest.mark.thorough
def test_a_word_such_as_it_is_not_taken_for_a_part_of_some_id(chat):
    card, landed = chat.finished(), chat.task
    other = chat.approve(chat.adopt(name="rate-limit"))
    chat.git("merge", "-q", "--ff-only", other.branch)
    chat.cli("clean")
    chat.git("merge", "-q", "--no-edit", landed.branch)
    chat.cli("clean")
    chat.slack.mention("revert it", thread=card)
    until(lambda: chat.slack.ephemerals or chat.tasks()[2:], "an answer")
    assert [task.delivery.reverts for task in chat.tasks()[2:]] == []

    waiting = chat.adopt(name="install-script")
    for text in ("approve all", "cancel all"):
        assert "which task" in chat.answer_to(lambda text=text: chat.slack.dm(text)).content
    assert chat.get(waiting).status == "review"


@pytest.mark.thorough
def test_a_question_mark_stops_a_command_whatever_follows_it(chat):
    card, task = chat.planned(), chat.task
    for text in ("approve {}? :thinking_face:", "please reject {}?", "reject {}? or is it fine?"):
        chat.mention(text.format(task.id), thread=card)
        assert chat.get(task).decision is None, text
    other = chat.adopt(name="other")
    chat.mention(f"reject {other.id} who asked for this?")
    assert chat.get(other).decision.reason == "who asked for this?"


@pytest.mark.thorough
def test_thanks_outside_any_thread_starts_no_task(chat):
    for text in ("thanks!", "lgtm, go ahead"):
        chat.heard(chat.slack.dm(text))
    assert chat.tasks() == [] and chat.whisper("use its thread")


@pytest.mark.thorough
def test_a_command_with_a_question_mark_outside_any_thread_starts_no_task(chat):
    waiting = chat.adopt()
    assert "I did nothing" in chat.answer_to(lambda: chat.slack.dm(f"approve {waiting.id}?")).content
    assert chat.tasks() == [waiting]
    chat.mention("do it", thread=chat.slack.say("The total is wrong", user=COLLEAGUE).message)
    assert chat.task.request == "do it"


@pytest.mark.thorough
def test_it_says_that_no_agent_gets_a_file_that_is_sent_with_a_command(chat):
    card, task = chat.planned(), chat.task
    chat.mention(f"revise {task.id} match this picture", thread=card, files={"design.png": b"1"})
    assert chat.get(task).inbox == ["match this picture"]
    assert any("takes no files" in told.content for told in chat.slack.ephemerals)


def test_only_an_apps_signature_is_taken_off_the_end():
    for signature in (" *Sent using* <@U0APP12345>", "\nSent via @Some App", " _Sent from <@U0APP12345>_"):
        assert editor.without_signature(f"status{signature}") == "status"
    request = "make the footer say Sent from @acme and make it grey"
    assert editor.without_signature(request) == request


def test_a_download_that_is_cut_short_is_not_taken_for_the_file():
    def serve_half():
        with server.accept()[0] as connection:
            connection.recv(10_000)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nhalf")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve_half, daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        api = mock.Mock(client=mock.Mock(base_url=url, token="t", ssl=None))
        message = {"ts": "1", "files": [{"name": "trace.log", "size": 8, "url_private": url}]}
        came = thread_context.gather(api, message, with_thread=False)
    assert (came.files, came.unread) == ({}, ["`trace.log`: the download was cut short."])
