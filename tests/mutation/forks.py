"""Running tests in forks of this process."""

import multiprocessing
import os
import resource
import signal
import traceback
from contextlib import suppress

CPU_SECONDS, MEMORY_BYTES = 15, 4 << 30


class Hung(Exception):
    pass


def in_fork(work, patience):
    """Yield what `work` yields. `Hung` is raised if it dies, or is silent for `patience` s."""
    ours, theirs = multiprocessing.Pipe()
    child = os.fork()
    if child == 0:
        try:
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
            with suppress(ValueError):  # macOS may refuse this one
                resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
            for result in work():
                theirs.send([result])
            theirs.send([])
        except Exception as fault:
            theirs.send(RuntimeError("".join(traceback.format_exception(fault))))
        finally:
            os._exit(0)
    theirs.close()
    try:
        while ours.poll(patience):
            message = ours.recv()
            if isinstance(message, Exception):
                raise message
            if not message:
                return
            yield from message
        raise Hung
    except EOFError:
        raise Hung from None
    finally:
        ours.close()
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)
        os.waitpid(child, 0)
