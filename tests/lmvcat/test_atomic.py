"""What a killed writer leaves is removed by the next, and a live writer is never harmed."""

import subprocess
import sys

from lmvcat.atomic import replacing
from tests.support import ROOT

WRITER = """
import sys
from pathlib import Path
from lmvcat.atomic import replacing

with replacing(Path(sys.argv[1])) as temporary:
    temporary.mkdir()
    (temporary / "half").write_text("half")
    print(flush=True)
    input()
"""


def test_leftovers_go_once_their_writer_is_dead(tmp_path):
    target = tmp_path / "model [1].zip"

    def write():
        with replacing(target) as temporary:
            temporary.write_text("whole")

    command, pipe = [sys.executable, "-c", WRITER, target], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=ROOT) as writer:
        writer.stdout.readline()
        write()
        assert len(list(tmp_path.glob(".*.partial/half"))) == 1
        writer.kill()
    write()
    assert list(tmp_path.iterdir()) == [target]


def test_two_writers_in_one_process_both_finish(tmp_path):
    with replacing(tmp_path / "file") as outer:
        outer.write_text("outer")
        with replacing(tmp_path / "file") as inner:
            inner.write_text("inner")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["outer"]
