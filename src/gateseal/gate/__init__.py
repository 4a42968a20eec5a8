"""The gate. Every way in ends here, and `admit.settle` is the only place that releases anything.

Read `interface`, `judge`, `admit`, `tickets` and `repeats`, in that order. `gatekeeper` joins them.
"""

from gateseal.gate.gatekeeper import Gatekeeper
from gateseal.gate.interface import Answer, Caller, Delivery, GateInterface, Result, Round
from gateseal.gate.outcomes import Journal
from gateseal.gate.remote import is_isolated, open_gate

__all__ = [
    "Answer",
    "Caller",
    "Delivery",
    "GateInterface",
    "Gatekeeper",
    "Journal",
    "Result",
    "Round",
    "is_isolated",
    "open_gate",
]
