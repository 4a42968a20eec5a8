"""A real session bus of the test's own, with a notification service that keeps what it is sent."""

import queue
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest

_CONFIG = """<busconfig><listen>unix:path={socket}</listen><auth>EXTERNAL</auth>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
</policy></busconfig>"""


@contextmanager
def desktop(folder):
    """Gives the bus's address, and a queue of each notification's title and body."""
    if not shutil.which("dbus-daemon"):
        pytest.skip("dbus-daemon is not installed")
    from jeepney import MessageType, message_bus, new_method_return
    from jeepney.io.blocking import open_dbus_connection

    (config := folder / "bus.conf").write_text(_CONFIG.format(socket=folder / "bus"))
    command = ["dbus-daemon", "--nofork", "--print-address", f"--config-file={config}"]
    shown = queue.Queue()

    def serve(bus):
        with suppress(OSError), bus:
            while True:
                if (call := bus.receive()).header.message_type == MessageType.method_call:
                    bus.send(new_method_return(call, "u", (1,)))
                    shown.put(call.body[3:5])

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
        try:
            bus = open_dbus_connection(address := daemon.stdout.readline().strip())
            bus.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
            threading.Thread(target=serve, args=(bus,), daemon=True).start()
            yield address, shown
        finally:
            daemon.terminate()
