"""Hosts' transcripts: sealing what they say, and comparing it with what the gate decided."""

from gateseal.evidence.transcripts.files import recent_transcripts
from gateseal.evidence.transcripts.seal import Finding, Ingested, ingest

__all__ = ["Finding", "Ingested", "ingest", "recent_transcripts"]
