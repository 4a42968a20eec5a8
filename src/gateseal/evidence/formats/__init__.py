"""Whatever `gateseal verify` reads besides a Gateseal ledger. Each format is one small reader."""

from gateseal.evidence.formats.readers import recognise

__all__ = ["recognise"]
