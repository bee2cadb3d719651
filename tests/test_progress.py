import sys

from relrir_torch import progress
from relrir_torch.progress import ProgressBar


def count_to(n_steps, **options):
    for _ in ProgressBar(range(n_steps), "work", mininterval=0, miniters=1, disable=False, **options):
        pass


def test_a_log_file_gets_a_first_and_a_last_line_and_no_redraws(capsys):
    count_to(100)
    first, last, end = capsys.readouterr().err.split("\n")
    assert first.startswith("work:   0% 0/100") and last.startswith("work: 100% 100/100") and not end
    assert "\r" not in first + last


def test_long_work_gets_a_line_now_and_then_even_inside_other_work(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LINE_INTERVAL_S", 0)
    with ProgressBar(desc="outer", delay=99, disable=False):
        count_to(3, leave=False)
    text = capsys.readouterr().err
    assert [line.split()[2] for line in text.splitlines()] == ["0/3", "1/3", "2/3", "3/3"] and "\x1b" not in text


def test_a_terminal_gets_the_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    count_to(3)
    assert capsys.readouterr().err.count("\r") >= 4
