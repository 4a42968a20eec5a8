import psycopg

from support.in_process import cli
from support.ledgers import new_home, verified

__all__ = ["cli"]


def test_a_url_whose_clients_share_a_session_is_refused_before_anything_moves(
    cli, database, monkeypatch
):
    home, url = new_home(3), database.login("gate")
    with psycopg.connect(url, autocommit=True) as pooled, monkeypatch.context() as patch:
        patch.setattr(pooled, "close", lambda: None)
        patch.setattr(psycopg, "connect", lambda *_, **__: pooled)
        assert "session mode" in cli("init", "--store", url, expect=2).stderr

    assert not home.is_shared and verified(home).ok
    assert database.sql("SELECT count(*) FROM records") == [(0,)]
