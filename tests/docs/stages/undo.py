"""A night's session that did some damage."""

from support.undo import Agent


def stage(reader):
    (reader.project / "draft.md").write_text("the only copy\n")
    (reader.project / "app.db").write_bytes(b"rows\0")
    agent = Agent(reader.project)
    agent.run("echo gone > draft.md")
    agent.script("rm app.db")
