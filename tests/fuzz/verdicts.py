"""What the targets for verifiers share: a genuine ledger, and the demand for a clear verdict."""

import functools
import json
from types import SimpleNamespace

import msgspec

from fuzz.edits import new_folder
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.paths import verify_path
from gateseal.home import Home
from gateseal.keys import custody
from support.approver import ScriptedApprover
from support.ledgers import live_a_little


def verdict(path, **required):
    """With the key that it needs, no file may raise: it holds, or it fails with a reason."""
    result = verify_path(path, Requirements(**required))
    assert result.ok != bool(result.problems)
    assert all(problem.reason for problem in result.problems)
    json.dumps(msgspec.to_builtins(result, enc_hook=str))
    return result


@functools.cache
def genuine_ledger():
    """It has a grant, a rejection and a change of key. `keys` are its two record keys."""
    folder = new_folder()
    home = Home(folder / "home").ensure()
    first = custody.load_key(home.record_key_file)
    home = live_a_little(ScriptedApprover(home.path))
    keys = first, custody.load_key(home.record_key_file)
    return SimpleNamespace(home=home, keys=keys, records=list(home.store.records()), folder=folder)
