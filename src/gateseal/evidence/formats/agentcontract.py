"""An agentcontract contract. Nothing in it is hashed or signed, so it can only be well formed."""

from pathlib import Path

from gateseal.errors import InputError
from gateseal.evidence.formats.common import fail_if_keyed
from gateseal.evidence.requirements import Requirements
from gateseal.files import read_text
from gateseal.ledger.chain import Verification
from gateseal.policy.formats.agentcontract import is_contract
from gateseal.policy.loader import MAX_POLICY_BYTES, Loader
from gateseal.policy.syntax.document import parse
from gateseal.policy.syntax.problems import InvalidPolicy

FORMAT = "agentcontract"


class ContractVerification(Verification, kw_only=True):
    signed: bool = False


def verify_contract(path: Path, required: Requirements) -> Verification:
    result = ContractVerification(format=FORMAT)
    result.notes.append("This is a contract, and unsigned: only its validity was checked.")
    result.not_proved += ["who wrote it, or that it is unchanged.", "that any agent kept to it."]
    for reason in _faults(path):
        result.fail(None, reason)
    fail_if_keyed(result, required)
    if required.expected_head:
        result.fail(None, "it is not a chain, so it has no head to expect")
    if not result.problems:
        result.ok, result.records = True, 1
    return result


def _faults(path: Path) -> list[str]:
    try:
        document = parse(str(path), read_text(path, "the contract", MAX_POLICY_BYTES))
        # A policy of another kind could name further files to be read.
        if not is_contract(document.data):
            return ["it names an `agent_id`, but is no contract, ledger, proof or receipt"]
        Loader().document(document, str(path.parent))
    except InvalidPolicy as invalid:
        return [str(problem) for problem in invalid.problems]
    except InputError as error:
        return [str(error)]
    return []
