"""The files that `install` puts in a host that takes a plugin, and no command.

Each hands the host's events to the commands in its `HOOKS` line, and decides nothing.
"""
