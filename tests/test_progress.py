import io

import pytest

from cigen import process, progress

MIB = 1024**2


def test_a_log_gets_lines_for_a_large_transfer_and_none_for_a_small_one(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    progress.receive("Fetching small", 10, [b"x" * 10], io.BytesIO())
    progress.receive("Fetching large", 128 * MIB, [bytes(MIB)] * 2, io.BytesIO())
    assert capsys.readouterr().err == "Fetching large: 1.0 MiB of 128.0 MiB\nFetching large: 2.0 MiB of 128.0 MiB\n"


def test_a_terminal_gets_a_bar_whose_title_stays_text(monkeypatch, capsys):
    monkeypatch.setattr(progress, "is_terminal", lambda: True)
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "120"}.items():
        monkeypatch.setenv(name, value)
    progress.receive("Fetching [bold]x", 128 * MIB, [bytes(MIB)], io.BytesIO())
    assert "Fetching [bold]x" in (said := capsys.readouterr().err) and "1.0/128.0 MiB" in said


def test_a_silent_program_is_known_to_be_running(monkeypatch, capsys):
    monkeypatch.setattr(process, "_SILENCE_SECONDS", 0)
    with pytest.raises(process.CommandFailed):
        process.run(["sleep", "600"], title="the build", timeout=1)
    assert "Still waiting for the build, after" in capsys.readouterr().err
