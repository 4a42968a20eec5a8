"""Faults. A denial is a result, not a fault, until it reaches `Gate.enforce`."""


class GatesealError(Exception):
    """The root of everything Gateseal raises. The message gives the cause and the next step."""

    exit_code = 2


class InputError(GatesealError):
    """An action, file or argument that cannot be understood, or is past a stated limit."""


class PolicyError(GatesealError):
    """A policy that cannot be read or is not valid."""


class HomeError(GatesealError):
    """A missing or unusable home, key or store."""


class Unreachable(HomeError):
    """A store that does not answer now, and may again."""


class Undelivered(Unreachable):
    """A transaction that will take effect, but could not be made durable in time to act on."""


class ApprovalError(GatesealError):
    """An approval, or a change of approvers, that was refused."""

    exit_code = 3


class VerificationError(GatesealError):
    """Evidence that does not hold: a bad hash, link, signature or proof."""

    exit_code = 1
