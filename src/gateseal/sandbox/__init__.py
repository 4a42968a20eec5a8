"""`gateseal run`: one launch of an engine, judged and sealed, and confined if that is asked for.

`launch` runs a cycle: `request` makes its action, `process` runs the engine, and `tracking` and
`summary` say what came of it. `plan` works out what the engine may reach, as a `boundary`, with
`ruled_paths`, `git` and `caches`, and is told what it needs of the operating system. `bubblewrap`
builds that on Linux, with the scripts `starter` and `relink`, and `cleanup` tidies up afterwards.
`failures` tells the agent where a call ran into the sandbox.
`network` is the proxy, which runs in the launcher and listens on the sandbox's own loopback.
"""
