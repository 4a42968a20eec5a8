"""Behind `Gate.guard`: a function's call as an action, and wrappers that wait for its permit."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Sequence, Set
from contextlib import aclosing
from typing import Any, NamedTuple

from gateseal.api.permit import Permit, require_unchanged

Names = str | Sequence[str]
_Input = dict[str, Any]

_SHELL_TOOL = "shell"
_VARIADIC = inspect.Parameter.VAR_KEYWORD


class Call(NamedTuple):
    tool: str
    input: _Input
    paths: list[Any]
    """The values of the arguments that are said to be paths."""


class Translator:
    """Says what a call of one function is, to the gate."""

    def __init__(
        self,
        function: Callable[..., Any],
        tool: str | None,
        omit: Names,
        shell_arg: str | None,
        path_args: Names,
    ) -> None:
        self._signature = inspect.signature(function)
        self._name = tool or function.__name__
        self._omitted, self._shell, self._paths = _listed(omit), shell_arg, _listed(path_args)
        named = [*self._omitted, *self._paths, *_listed(shell_arg or ())]
        parameters = self._signature.parameters
        for name in named:
            # A misspelt name would leave a command or a path unjudged.
            if name not in parameters or parameters[name].kind is _VARIADIC:
                raise TypeError(f"{self._name} has no argument {name!r}; it has {[*parameters]}")
            if named.count(name) > 1:
                raise TypeError(f"{name!r} is named twice among omit, shell_arg and path_args")

    def call(self, args: tuple[Any, ...], kwargs: _Input) -> Call:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        input = self._input(bound.arguments)
        paths = [path for name in self._paths for path in paths_in(bound.arguments[name])]
        if self._shell is None:
            return Call(self._name, input, paths)
        # As a host's shell tool is spelt, so that all that holds for a shell holds for this one.
        shell = {"command": input.pop(self._shell), "function": self._name}
        if clashes := shell.keys() & input.keys():
            raise TypeError(f"with shell_arg, no other argument may be called {min(clashes)!r}")
        return Call(_SHELL_TOOL, shell | input, paths)

    def _input(self, arguments: _Input) -> _Input:
        """The arguments by name, so that a call is the same action however they were passed."""
        input: _Input = {}
        for position, (name, value) in enumerate(arguments.items()):
            if name in self._omitted or (position == 0 and name in ("self", "cls")):
                continue
            if self._signature.parameters[name].kind is _VARIADIC and not input.keys() & value:
                input |= value
            else:
                input[name] = value
        return input


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def paths_in(paths: object) -> list[Any]:
    """From one path, several, or None."""
    if isinstance(paths, Set):
        return sorted(paths, key=repr)
    return [] if paths is None else list(paths) if isinstance(paths, list | tuple) else [paths]


def guarded(
    function: Callable[..., Any],
    translator: Translator,
    enforce: Callable[[Call], Permit],
    enforce_async: Callable[[Call], Awaitable[Permit]],
) -> Callable[..., Any]:
    """A function of the same kind, that runs only under a permit."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        call = translator.call(args, kwargs)
        with enforce(call) as permit:
            require_unchanged(permit, call.input)
            return function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        call = translator.call(args, kwargs)
        with enforce(call) as permit:
            require_unchanged(permit, call.input)
            return (yield from function(*args, **kwargs))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        call = translator.call(args, kwargs)
        async with await enforce_async(call) as permit:
            require_unchanged(permit, call.input)
            return await function(*args, **kwargs)

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        call = translator.call(args, kwargs)
        async with await enforce_async(call) as permit:
            require_unchanged(permit, call.input)
            async with aclosing(function(*args, **kwargs)) as items:
                async for item in items:
                    yield item

    if inspect.isasyncgenfunction(function):
        return async_generator
    if inspect.iscoroutinefunction(function):
        return coroutine
    return generator if inspect.isgeneratorfunction(function) else plain
