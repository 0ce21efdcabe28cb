"""A bot with many repos has over a thousand files open."""

import os
from contextlib import ExitStack

from codabot.state.wakeup import WakeupPipe
from tests.web.stage import Stage


def test_the_page_and_the_wakeup_work_past_descriptor_1023(tmp_path):
    with ExitStack() as stack:
        while (descriptor := os.open(os.devnull, os.O_RDONLY)) < 1100:
            stack.callback(os.close, descriptor)
        os.close(descriptor)
        (pipe := WakeupPipe(tmp_path / "pipe")).listen()
        pipe.ring()
        assert (pipe.wait(60), pipe.wait(0)) == (True, False)
        assert stack.enter_context(Stage(tmp_path)).http.get("/api/health").status_code == 200
