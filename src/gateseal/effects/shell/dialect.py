"""Which shell reads a script: bash, or zsh.

A host hands its commands to the user's own shell, and does not say which that is. So a command is
followed as bash reads it, and again as zsh does if that could come out differently. Code asks
`is_zsh` only once it has met something on which the two disagree. If it was never asked, a second
reading would repeat the first, and is skipped.
"""


class Dialect:
    def __init__(self, *, zsh: bool, is_certain: bool) -> None:
        self._zsh = zsh
        self.is_certain = is_certain
        """The shell was named, as in `bash -c`."""
        self.mattered = False

    def is_zsh(self) -> bool:
        self.mattered = True
        return self._zsh

    def other(self) -> "Dialect":
        return Dialect(zsh=not self.is_zsh(), is_certain=self.is_certain)
