"""Keeping what an action may change, seeing what it did change, and putting that back.

| Module    | Job                                                                       |
|-----------|---------------------------------------------------------------------------|
| `needs`   | From an action's effects to the places to keep, and whether they will fit |
| `journal` | Keeps those places before a release, and pins each change on a call       |
| `scan`    | Compares the disk with what was last seen of it. `watch` says where       |
| `copies`  | The content-addressed store, and its limits                               |
| `history` | Changes as a person reads them, checked against the ledger                |
| `restore` | Plans an undo, seals it, and carries it out                               |
| `touches` | Finds the records of actions that touched a path, for `log --path`        |

Git is never run. A repository is kept as the files that it is, and `git` knows which are special.
Paths are bytes with no link in them, and `disk` never follows one that has appeared since.
"""
