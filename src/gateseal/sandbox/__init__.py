"""`gateseal run`: one launch of an engine, judged and sealed, and confined if that is asked for."""
