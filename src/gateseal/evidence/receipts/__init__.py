"""Receipts: signed statements that travel alone, byte-compatible with Technocore Safe Agent's.

This package's top level only verifies. Whatever runs a command (`runner`) or reaches GitHub
(`github`) has to be imported by name, so a verifier never loads either.
"""

from gateseal.evidence.receipts.verify import MAX_RECEIPT_BYTES, VerifiedReceipt, verify_receipt

__all__ = ["MAX_RECEIPT_BYTES", "VerifiedReceipt", "verify_receipt"]
