import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from codabot.knowledge.recall import recall
from codabot.tasks.errors import CodaError

TEXTS = {
    "ticket": "Fixed in ENG-123.",
    "other-ticket": "ENG-124 took 123 minutes.",
    "path": "See src/auth/login.py for it.",
    "apostrophe": "Don't retry.",
    "operators": "NEAR the end, AND nothing more.",
    "cpp": "Templates in C++ are slow.",
    "sharp": "Generics in C# are not.",
    "plain-language": "Macros in C are worse.",
    "accents": "Le re\u0301sume\u0301 du café.",
    "chinese": "修复数据库连接超时的问题",
    "japanese": "Redisのキャッシュが壊れました",
    "korean": "데이터베이스에서 오류가 발생했습니다",
}


@pytest.mark.parametrize(
    ("typed", "name", "highlighted"),
    [
        ("eng-123", "ticket", "ENG-123"),
        ("auth/login.py", "path", "auth/login.py"),
        ("don’t", "apostrophe", "Don't"),
        ("retrying", "apostrophe", "retry"),
        ("AND", "operators", "AND"),
        ('NEAR("', "operators", "NEAR"),
        ("c++", "cpp", "C++"),
        ("C#", "sharp", "C#"),
        ("C", "plain-language", "C"),
        ("resume", "accents", "résumé"),
        ("CAFÉ", "accents", "café"),
        ("连接", "chinese", "连接"),
        ("为什么数据库很慢", "chinese", "数据库"),
        ("ｷｬｯｼｭ", "japanese", "キャッシュ"),
        ("redis", "japanese", "Redis"),
        ("오류", "korean", "오류"),
    ],
)
def test_what_is_typed_is_found_and_highlighted(base, typed, name, highlighted):
    for key, text in TEXTS.items():
        base.note(key, text)
    [hit] = base.search(typed)
    assert (hit.title, hit.parts[1::2]) == (name, [highlighted])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.text(st.characters() | st.sampled_from('"*:^(){}-+\0\udcff ')))
def test_no_text_is_query_syntax(base, typed):
    if not base.index.categories():
        base.note("a", "zebra")
    assert base.names(f"zebra {typed}") == ["a"]
    assert base.search("zebra", tag=f"x{typed}", category=typed, status=typed) == []
    assert [note.title for note in recall(base.index, f"zebra {typed}", [typed]).notes] == ["a"]


def test_every_word_outranks_some_and_a_title_outranks_a_body(base):
    base.note("some", "# Cache cache\ncache")
    base.note("body", "A stale cache.")
    base.note("title", "---\ntitle: Stale cache\n---\nWords.")
    assert base.names("stale cache") == ["title", "body", "some"]
    assert base.names("stale cache", limit=1) == ["title"]
    assert base.names("?!") == []


def test_filters_take_any_spelling(base):
    base.note("a", "---\ntags: [Rate Limits]\nsymptoms: [zebra]\n---\n")
    base.write("docs/plans/active/b.md", "---\nstatus: Done\ntags: [rate]\n---\nzebra")
    assert base.names("zebra", kind="Solutions") == base.names("zebra", category="BUGS") == ["a"]
    assert base.names("zebra", tag="rate_limits") == base.names("", tag="#rate-limits") == ["a"]
    assert base.names("zebra", status="complete") == base.names("zebra", tag="rate") == ["b"]
    assert base.names("zebra", kind="plan", category="bugs") == []
    with pytest.raises(CodaError, match="solution, plan"):
        base.search("zebra", kind="note")


def test_the_snippet_is_the_best_passage_of_a_long_document(base):
    base.note("long", "the cache is fine\n" * 20_000 + "a stale cache\n" + "the end\n" * 500)
    assert "a stale cache" in base.search("stale cache")[0].snippet


def test_a_snippet_shows_no_part_of_a_secret(base):
    base.note("a", "token " + "word " * 21 + "xoxb-111111-222222-abcdefgh")
    for typed in ("token", "222222"):
        assert "111111" not in base.search(typed)[0].snippet
