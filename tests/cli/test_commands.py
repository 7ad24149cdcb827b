import contextlib
import json
import os
import pty
import subprocess
import sys

import pytest

from popout.models.registry import shipped_names
from tests.support.runs import COMMAND, command, fill, results


def test_the_demo_ends_with_a_report_and_can_be_repeated(disk):
    assert command("demo", disk).stdout.splitlines()[-1] == f"Report:  {disk}/report.html"
    rows = results(disk)
    assert {row["status"] for row in rows.values()} == {"ok"}
    assert rows["chelsea.png"]["area"] > 0.3
    assert "Nothing to do" in command("demo", disk).stdout


def test_the_summary_and_status_count_failures(disk):
    (fill(disk / "in", 2) / "bad.jpg").write(b"")
    ended = command("run", disk / "in", disk / "out")
    assert (ended.returncode, ended.stderr.splitlines()[-1][:10]) == (0, "3/3 images")
    assert ended.stdout.startswith("2 ok, 1 failed (1 empty file).")
    assert "1 failed (1 empty file)" in command("status", disk / "out").stdout
    state = json.loads(command("status", disk / "out", "--json").stdout)
    assert (state["state"], state["ok"], state["remaining"]) == ("finished", 2, 0)
    assert state["rate"] > 0


def test_a_terminal_gets_a_bar(disk):
    ours, theirs = pty.openpty()
    line = [*COMMAND, "run", str(fill(disk / "in", 70)), str(disk / "out"), "--workers", "1"]
    with subprocess.Popen(
        line,
        stderr=theirs,
        stdout=theirs,
        env={"TERM": "xterm", "PATH": os.environ["PATH"], "LANG": "C.UTF-8"},
    ):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)
    assert "━" in shown.decode()
    assert "70/70 images" in shown.decode()


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "absent", "out"),
        ("run", ".", "out", "--model", "absent"),
        ("run", "odd://a", "out"),
        ("run", ".", "out", "--address", "127.0.0.1:9"),
        ("train", "rst", ".", "out"),
        ("status", "."),
        ("report", "."),
        ("train", "net", ".", "out", "--preset", "absent"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(tmp_path, arguments):
    ended = command(*arguments, cwd=tmp_path)
    assert ended.returncode == 1
    assert ended.stderr.startswith("error: ")
    assert not list(tmp_path.iterdir())


def test_models_lists_every_shipped_model():
    lines = command("models").stdout.splitlines()
    assert [line.split()[0] for line in lines[1 : lines.index("")]] == shipped_names()
    assert "research use only" in lines[1]
    assert "DUTS-TR" in command("models", "default").stdout


def test_help_loads_no_library():
    code = "import sys, popout.cli.app; sys.exit(bool({'numpy', 'fsspec'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
