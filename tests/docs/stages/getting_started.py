"""Plays Claude Code: each call goes to the hook that the page has installed."""

import json
import subprocess

from docs.pages import Page
from support import REPOSITORY


def stage(reader):
    def send(name, **members):
        settings = json.loads((reader.home / ".claude" / "settings.json").read_text())
        event = {
            "hook_event_name": name,
            "session_id": "17919a96-2e71-4182-9e13-2e8c7fd33c07",
            "cwd": str(reader.project),
            "tool_name": "Bash",
            "tool_input": {"command": "touch .env"},
            **members,
        }
        hook = ["sh", "-c", settings["hooks"][name][0]["hooks"][0]["command"]]
        options = {"env": reader.environment, "capture_output": True, "text": True}
        return subprocess.run(hook, input=json.dumps(event), **options)

    def be_held():
        blocks = Page(REPOSITORY / "docs" / "getting-started.md").blocks
        told = next(block.text for block in blocks if block.language == "text")
        reader.compare(send("PreToolUse", tool_use_id="first").stderr, told)

    def run(command):
        call = {"tool_input": {"command": command}, "tool_use_id": command}
        assert send("PreToolUse", **call).returncode == 0
        subprocess.run(["sh", "-c", command], cwd=reader.project, check=True)
        send("PostToolUse", **call, tool_response={"stdout": ""})

    def work():
        run("touch .env")
        run("echo DEBUG=1 >> .env")  # which only the waiver lets through
        run("rm notes.md")

    notes = reader.write("notes.md", "the only copy\n")
    reader.before("gateseal approve", be_held)
    reader.before("gateseal log", work)
    yield
    assert notes.read_text() == "the only copy\n"
