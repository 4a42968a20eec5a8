"""The Python API. Programs import these names from `gateseal`."""

from gateseal.api.gate import Gate
from gateseal.api.permit import Denied, Held, Permit, Ruling
from gateseal.effects import Effect
from gateseal.policy import Reason

__all__ = ["Denied", "Effect", "Gate", "Held", "Permit", "Reason", "Ruling"]
