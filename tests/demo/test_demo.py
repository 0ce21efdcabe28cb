def test_the_demo_fixes_its_test_and_touches_nothing_of_the_users(world):
    world.write({".config/coda/config.yaml": "broken: [", ".claude/settings.json": "{}"}, world.home)
    before = sorted(world.home.rglob("*"))

    shown = world.cli("demo", stdin="y\n").stdout

    for expected in (
        "model here is scripted",
        "FAILED",
        "Approve this plan?",
        "is swallowed",
        "Completed",
        "OK",
    ):
        assert expected in shown
    assert sorted(world.home.rglob("*")) == before
    assert world.model.turns == []
    assert world.processes() == []
