import logging
import re
import sys
import time

from twoviews.core import progress as module
from twoviews.core.progress import note, progress


def test_a_log_names_the_innermost_stage_only_if_it_lasts(caplog, monkeypatch):
    caplog.set_level(logging.INFO, "twoviews")
    with progress("Quick"):
        pass
    assert not caplog.messages
    monkeypatch.setattr(module, "PATIENCE", 0.05)
    with progress("Outer"), progress("Inner", 4) as advance:
        advance(1)
        caplog.clear()
        for _ in range(500):
            time.sleep(0 if caplog.messages else 0.01)
    assert re.fullmatch(r"Inner: 25%, \d+ s…", caplog.messages[-1])


def test_a_terminal_gets_a_bar_for_each_stage_and_a_library_call_gets_none(caplog, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress("Silent"):
        pass
    caplog.set_level(logging.INFO, "twoviews")
    with progress("Outer [b]"), progress("Inner", 4):
        pass
    shown = capsys.readouterr().err
    assert "Outer [b]" in shown and "Inner" in shown and "Silent" not in shown


def test_on_a_terminal_a_message_clears_the_bar_before_it_is_written(cli, monkeypatch):
    def app(*_, **__):
        with progress("Stage"):
            note("Said [b]")

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("twoviews.cli.app", app)
    assert "\r\x1b[2KSaid [b]\n" in cli().err
