"""Run one target under libFuzzer, with a cap on the time and memory of each input.

The corpus, and any input that fails, are kept in .cache/fuzz/TARGET.
"""

import argparse
import importlib
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

import atheris

from fuzz import targets
from support import REPOSITORY

SECONDS_AN_INPUT, MEGABYTES, LONGEST_INPUT = 10, 1024, 16384


def main():
    parser = argparse.ArgumentParser("scripts/fuzz", description=__doc__)
    parser.add_argument("target", choices=[m.name for m in pkgutil.iter_modules(targets.__path__)])
    parser.add_argument("inputs", nargs="*", type=os.path.abspath, help="files to replay")
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()

    folder = REPOSITORY / ".cache" / "fuzz" / arguments.target
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    # libFuzzer leaves without unwinding, so the scratch home is where it can be found later.
    home = Path(tempfile.mkdtemp(prefix="user-", dir=folder))
    (home / "project").mkdir()
    os.environ.update(HOME=str(home), GATESEAL_HOME=str(home / ".gateseal"))
    os.environ.update(DBUS_SESSION_BUS_ADDRESS="", XDG_RUNTIME_DIR="")  # no desktop
    os.chdir(home / "project")

    with atheris.instrument_imports(include=["gateseal"]):
        target = importlib.import_module(f"fuzz.targets.{arguments.target}")
        for number, seed in enumerate(target.seeds()):
            (corpus / f"seed-{number}").write_bytes(seed)
            target.feed(seed)  # which also imports, and so instruments, what is loaded late
    options = [
        f"-max_total_time={arguments.seconds}",
        f"-timeout={SECONDS_AN_INPUT}",
        f"-rss_limit_mb={MEGABYTES}",
        f"-max_len={LONGEST_INPUT}",
        f"-artifact_prefix={folder}/",
        "-print_final_stats=1",
    ]
    atheris.Setup([sys.argv[0], *options, *(arguments.inputs or [str(corpus)])], target.feed)
    atheris.Fuzz()


main()
