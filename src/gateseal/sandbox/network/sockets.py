"""Hands out sockets of one sandbox's network: `python -I -S sockets.py PID`.

A socket stays in the network in which it was made, whoever holds it. So the launcher can listen and
connect on the sandbox's loopback, and nothing of the proxy runs inside. For each address family
that it reads from stdin, which is a Unix socket, this sends one back.
"""

import ctypes
import fcntl
import os
import socket
import sys

_OWNING_USER_NAMESPACE = 0xB701


def _main(pid: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    for namespace in (fcntl.ioctl(network, _OWNING_USER_NAMESPACE), network):
        if libc.setns(namespace, 0) < 0:
            sys.exit(os.strerror(ctypes.get_errno()))
    launcher = socket.socket(fileno=0)
    while family := launcher.recv(1):
        try:
            with socket.socket(family[0]) as made:
                socket.send_fds(launcher, [family], [made.fileno()])
        except OSError:
            launcher.send(family)


if __name__ == "__main__":
    _main(*sys.argv[1:])
