"""Telling the formats apart. This only picks a reader, which then checks everything afresh."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from gateseal.evidence.formats import (
    agentcontract,
    capsule_bundle,
    capsule_store,
    cycleseal,
    pirx,
    safe_agent,
    statement,
)
from gateseal.evidence.requirements import Requirements
from gateseal.files import KB, open_to_read
from gateseal.ledger.chain import Verification

Reader = Callable[[Path, Requirements], Verification]
"""Raises `InputError` only for a wrong request, such as a signed chain with no key."""

_GLANCE = 256 * KB


_BY_CONTENTS: tuple[tuple[str, Reader], ...] = (
    (capsule_bundle.INDEX_FILE, capsule_bundle.verify_bundle),
    (cycleseal.CHAIN_FILE, cycleseal.verify_chain),
    (capsule_store.META_FILE, capsule_store.verify_store),
    (capsule_store.CHAINS_FOLDER, capsule_store.verify_store),
)
# Member names, so that a damaged first record is still blamed in its own format's terms.
# Text inside a string cannot match, since its quotes are escaped.
_BY_MEMBER: tuple[tuple[str, Reader], ...] = (
    (r'"receipt"\s*:\s*\{\s*"(?!payload|signature)', cycleseal.verify_chain),
    (r'"prev_hash"\s*:', pirx.verify_ledger),
    (r'"(capsules|chain_count)"\s*:', capsule_bundle.verify_bundle),
    (r'"audit_sequence"\s*:', safe_agent.verify_audit),
    (r'"pull_number"\s*:', safe_agent.verify_pr_receipt),
    (r'"(countersignatures|stdout_sha256)"\s*:', safe_agent.verify_work_receipt),
    (r'"payloadType"\s*:|\A\s*\{\s*"payload"\s*:\s*"', statement.verify_statement),
)
# In JSON or YAML. It is tried last, since evidence may name an agent too.
_CONTRACT_MEMBER = r"""(?m)"agent_id"\s*:|^\ufeff?'?agent_id'?[ \t]*:"""


def recognise(path: Path) -> Reader | None:
    if path.is_dir():
        return next((reader for name, reader in _BY_CONTENTS if (path / name).exists()), None)
    if not path.is_file():
        return None
    with open_to_read(path, "the file") as file:
        start = file.read(_GLANCE)
    if start.startswith(b"SQLite format 3\0"):
        return capsule_store.verify_store
    text = start.decode(json.detect_encoding(start[:4]), errors="replace")
    marks = {
        found.start(): reader for member, reader in _BY_MEMBER if (found := re.search(member, text))
    }
    if marks:
        return marks[min(marks)]
    return agentcontract.verify_contract if re.search(_CONTRACT_MEMBER, text) else None
