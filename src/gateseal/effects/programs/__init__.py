"""What a program does with its arguments: a catalog for most of it, and models for the rest."""

from gateseal.effects.programs.call import Call, Followers, Input
from gateseal.effects.programs.dispatch import follow_call, follow_entry

__all__ = ["Call", "Followers", "Input", "follow_call", "follow_entry"]
