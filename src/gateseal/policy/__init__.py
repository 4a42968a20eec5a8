"""Policies: reading them, and judging an action's effects by them.

Start at `evaluator.py`. It tries the rules of `model.py` by the tests in `conditions.py`, of which
the hardest, `path`, is in `paths.py`. `loader.py` makes a policy from its files.
"""

from gateseal.policy.authoring.exceptions import exception_for
from gateseal.policy.authoring.starter import STARTER
from gateseal.policy.evaluator import decide
from gateseal.policy.loader import PolicySource, project_policy
from gateseal.policy.model import Policy
from gateseal.policy.ruling import Decision, Quota, Reason, Ruling
from gateseal.policy.syntax.problems import InvalidPolicy, Problem

__all__ = [
    "STARTER",
    "Decision",
    "InvalidPolicy",
    "Policy",
    "PolicySource",
    "Problem",
    "Quota",
    "Reason",
    "Ruling",
    "decide",
    "exception_for",
    "project_policy",
]
