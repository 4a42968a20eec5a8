"""Run as `hosts_screen.py FILE LAST_WORDS COMMAND...`, inside the sandbox.

It gives an interactive host a terminal, copies what is drawn to FILE, and ends with LAST_WORDS.
"""

import re
import sys
from pathlib import Path

import pexpect

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|\s")
# What a terminal says when it is asked where its cursor is, and what kind it is.
_ANSWERS = {"\x1b[6n": "\x1b[1;1R", "\x1b[c": "\x1b[?62c"}


def shows(file, words):
    """Hosts move the cursor in place of writing spaces, so none are compared."""
    return _ESCAPES.sub("", words) in _ESCAPES.sub("", Path(file).read_text(errors="replace"))


if __name__ == "__main__":
    file, last_words, program, *arguments = sys.argv[1:]
    host = pexpect.spawn(
        program, arguments, dimensions=(50, 160), encoding="utf-8", codec_errors="replace"
    )
    with open(file, "w") as host.logfile_read:
        while not shows(file, last_words):
            drawn = host.read_nonblocking(1 << 16, timeout=120)
            for question, answer in _ANSWERS.items():
                if question in drawn:
                    host.send(answer)
    # pexpect's own way gives a host a tenth of a second to die, which a busy machine misses.
    host.ptyproc.delayafterterminate = 1
    host.close(force=True)
