"""Brings evidence to the verifier, from a store or from a file, with what the user requires of it.

Nothing is imported here, since `parallel` starts as a process of its own and must stay small.
"""
