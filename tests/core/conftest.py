import pytest
from nacl import pwhash

from support.rig import Coder, Rig


@pytest.fixture
def rig(monkeypatch):
    """Whatever a test does with it, the ledger has to verify afterwards."""
    rig = Rig(monkeypatch)
    yield rig
    if not rig.tampered:
        rig.verify()


@pytest.fixture
def cheap_passphrases(monkeypatch):
    """A key file gives its own cost, so one saved with this also unlocks at once anywhere."""
    monkeypatch.setattr(pwhash.argon2id, "OPSLIMIT_MODERATE", 1)
    monkeypatch.setattr(pwhash.argon2id, "MEMLIMIT_MODERATE", 8192)


@pytest.fixture
def coder(rig, user_home):
    return Coder(rig, user_home)
