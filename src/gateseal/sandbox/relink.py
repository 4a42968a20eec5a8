"""Puts links in the place of files, in one sandbox: `python -I -S relink.py PID (LINK FILE)...`.

bubblewrap cannot mount a link, but Linux can. Whoever made a sandbox may join it from outside with
the right to mount, which nothing inside has. Only a process with one thread can join.
"""

import ctypes
import fcntl
import os
import sys

# These system calls have the same numbers on every architecture but Alpha and MIPS.
_OPEN_TREE, _MOVE_MOUNT = ctypes.c_long(428), ctypes.c_long(429)
_HERE, _CLONE, _NO_FOLLOW, _FROM_DESCRIPTOR = -100, 0x1, 0x100, 0x4
_OWNING_USER_NAMESPACE = 0xB701


def _checked(result: int) -> int:
    if result < 0:
        sys.exit(os.strerror(ctypes.get_errno()))
    return result


def _main(pid: str, *paths: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    mounts = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    for namespace in (fcntl.ioctl(mounts, _OWNING_USER_NAMESPACE), mounts):
        _checked(libc.setns(namespace, 0))
    for link, file in zip(paths[::2], paths[1::2], strict=True):
        held = _checked(libc.syscall(_OPEN_TREE, _HERE, os.fsencode(link), _CLONE | _NO_FOLLOW))
        _checked(libc.syscall(_MOVE_MOUNT, held, b"", _HERE, os.fsencode(file), _FROM_DESCRIPTOR))


if __name__ == "__main__":
    _main(*sys.argv[1:])
