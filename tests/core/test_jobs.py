"""The bot's scheduler."""

import threading

from codabot.runtime.jobs import Jobs


def test_stopping_while_jobs_are_being_started_raises_and_logs_no_error(monkeypatch, caplog):
    uncaught, begun, jobs = [], threading.Event(), Jobs()
    monkeypatch.setattr(threading, "excepthook", uncaught.append)
    for _ in range(2000):
        jobs.soon(begun.set)
    jobs.start()
    assert begun.wait(60)
    jobs.stop()
    assert [failure.exc_value for failure in uncaught] == []
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
