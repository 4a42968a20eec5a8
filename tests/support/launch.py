"""What the tests of `gateseal run` share."""

import time

TRY_EACH = """
worked = [command for command in {commands!r}
          if subprocess.run(["sh", "-c", command], capture_output=True).returncode == 0]
print(json.dumps(worked))
"""


def put(path, text="kept"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
