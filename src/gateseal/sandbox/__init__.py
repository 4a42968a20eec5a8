"""`gateseal run`: one launch of an engine, judged and sealed, and confined if that is asked for.

`launch` runs a cycle. `plan` works out what the engine may reach, as a `boundary`, and is told
what it needs of the operating system. `bubblewrap` builds that on Linux.
"""
