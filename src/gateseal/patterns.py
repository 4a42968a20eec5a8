"""Regular expressions that are compiled when they are first used.

A hook may be a new process for each call, and one call needs few of the patterns that it
loads. Compiling them all would take longer than judging it.
"""

import re
from typing import Any, AnyStr, cast


class _Lazy:
    def __init__(self, source: Any, flags: int) -> None:
        self.pattern, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        # Once the method is stored, Python finds it without coming here.
        method = self.__dict__[name] = getattr(re.compile(self.pattern, self._flags), name)
        return method


def lazy_pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    return cast("re.Pattern[AnyStr]", _Lazy(source, flags))
