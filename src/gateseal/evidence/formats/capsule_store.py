"""agent-capsule's SQLite files: one database, or the folder that holds them all."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from gateseal.errors import InputError, VerificationError
from gateseal.evidence.formats.capsules import LONGEST_CAPSULE, Capsule, Collection
from gateseal.evidence.formats.common import open_regular
from gateseal.evidence.requirements import Requirements
from gateseal.ledger.chain import Verification
from gateseal.strictjson import parse_json, read_as
from gateseal.text import shorten

FORMAT = "agent-capsule-db"
META_FILE, CHAINS_FOLDER = "meta.db", "chains"

_COPIED_COLUMNS = ("sequence", "previous_hash", "id")
_SQLITE_FAULTS = (sqlite3.Error, UnicodeDecodeError)


def verify_store(path: Path, required: Requirements) -> Verification:
    """One database is held to the meta-chain too, if that is where agent-capsule keeps it."""
    collection = Collection(FORMAT, required)
    path = path.absolute()
    whole = path.is_dir() or path.name == META_FILE
    root = path if path.is_dir() else path.parent
    if not whole and root.parent.name == CHAINS_FOLDER:
        root = root.parent.parent
    meta = root / META_FILE
    if meta.exists():
        _walk_file(meta, collection)
    databases = [*root.glob(f"{CHAINS_FOLDER}/*/[!.]*.db"), *root.glob("[!.]*.db")]
    for database in sorted(databases) if whole else [path]:
        if database != meta:
            _walk_file(database, collection)
    # A seal's `db` is only compared. A path that a file names is never opened.
    return collection.conclude(
        lambda seal: whole or PurePath(seal.db or "").name == path.name,
        whole=whole,
    )


def _walk_file(path: Path, collection: Collection) -> None:
    try:
        with _open_untouched(path) as database:
            chains = 0
            for tenant, rows in groupby(_rows(database), itemgetter("tenant")):
                capsules = _capsules(rows)
                chains += 1
                if path.name == META_FILE and chains == 1:
                    collection.walk_meta(capsules)
                else:
                    collection.walk_chain(_chain_name(path, tenant), capsules)
            if not chains:
                raise VerificationError("it holds no capsule, which proves nothing")
    except (VerificationError, InputError) as error:
        collection.fail(path.name, None, str(error))


def _chain_name(path: Path, tenant: object) -> str:
    if tenant is not None:
        return f"{path.name}, tenant {tenant}"
    in_tool_folder = path.parent.parent.name == CHAINS_FOLDER
    return f"{path.parent.name}-{path.stem}" if in_tool_folder else path.name


@contextmanager
def _open_untouched(path: Path) -> Iterator[sqlite3.Connection]:
    """Even a read-only connection leaves files beside a database, unless it is immutable.

    An immutable one ignores the write-ahead log, so where there is one, a copy of both is read.
    """
    open_regular(path).close()
    path = path.resolve()
    journal, log = Path(f"{path}-journal"), Path(f"{path}-wal")
    if journal.is_file():
        with open_regular(journal) as file:
            if any(file.read(8)):
                raise VerificationError("a write to it is unfinished. Let agent-capsule finish it")
    with ExitStack() as stack:
        options = "immutable=1"
        if log.is_file() and log.stat().st_size:
            copy = Path(stack.enter_context(TemporaryDirectory())) / "copy.db"
            shutil.copyfile(path, copy)
            shutil.copyfile(log, f"{copy}-wal")
            path, options = copy, "mode=ro"
        try:
            database = sqlite3.connect(f"file:{quote(os.fsencode(path))}?{options}", uri=True)
            stack.enter_context(closing(database))
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LONGEST_CAPSULE)
            for setting in (
                "trusted_schema=OFF",
                "cell_size_check=ON",
                "ignore_check_constraints=ON",
            ):
                database.execute(f"PRAGMA {setting}")
        except _SQLITE_FAULTS as error:
            raise _unreadable(error) from None
        yield database


def _rows(database: sqlite3.Connection) -> Iterator[dict[str, Any]]:
    try:
        columns = _stored_columns(database)
        # The older qp-capsule layout has other names for these two.
        text, tenant = (
            ("canonical", "tenant_id") if "canonical" in columns else ("data", "session_id")
        )
        wanted = [text, "hash", "signature", *(name for name in _COPIED_COLUMNS if name in columns)]
        query = f"SELECT {tenant}, {', '.join(wanted)} FROM capsules ORDER BY {tenant}, sequence"
        for row in database.execute(query):
            yield dict(zip(("tenant", *wanted), row, strict=True))
    except _SQLITE_FAULTS as error:
        raise _unreadable(error) from None


def _stored_columns(database: sqlite3.Connection) -> set[str]:
    """A view or a computed column would be a stranger's program, which need never end."""
    tables = database.execute(
        "SELECT 1 FROM sqlite_master WHERE name = 'capsules' AND type = 'table' AND rootpage > 0"
    )
    if not tables.fetchone():
        raise VerificationError("it is not an agent-capsule database: it has no table of capsules")
    computed = {row[1]: row[6] for row in database.execute("PRAGMA table_xinfo(capsules)")}
    computed_indexes = database.execute(
        "SELECT 1 FROM pragma_index_list('capsules') AS list, pragma_index_xinfo(list.name) AS key "
        "WHERE list.partial OR key.cid = -2"  # -2 stands for an expression
    )
    if any(computed.values()) or computed_indexes.fetchone():
        raise VerificationError("its table of capsules has a computed column or index")
    # A doctored index could show other rows to other queries.
    if database.execute("PRAGMA integrity_check(capsules)").fetchone() != ("ok",):
        raise VerificationError("the database is damaged")
    return set(computed)


def _capsules(rows: Iterator[dict[str, Any]]) -> Iterator[Capsule]:
    for row in rows:
        if isinstance(data := row.get("data"), str):
            row["canonical"] = json.dumps(
                parse_json(data), sort_keys=True, ensure_ascii=False, separators=(",", ":")
            )
        row["copies"] = {name: row[name] for name in _COPIED_COLUMNS if name in row}
        yield read_as(row, Capsule, "a capsule")


def _unreadable(error: Exception) -> VerificationError:
    return VerificationError(f"the database cannot be read ({shorten(str(error), 100)})")
