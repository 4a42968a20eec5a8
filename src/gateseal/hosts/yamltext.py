"""Adding a name to a list in YAML, and taking it out, with the rest of the text left as it is."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml


def parse(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())) from None


def ways_to_add(text: str, keys: Sequence[str], name: str) -> Iterator[str]:
    """Texts that may have `name` first in the list at `keys`. The caller checks which does."""
    node, rest = yaml.compose(text, yaml.SafeLoader), list(keys)
    newline = "\r\n" if "\r\n" in text else "\n"
    while rest and isinstance(node, yaml.MappingNode):
        inner = [value for key, value in node.value if key.value == rest[0]]
        if not inner:
            break
        node, rest = inner[-1], rest[1:]
    flow = f"[{name}]"
    for key in reversed(rest):
        flow = f"{{{key}: {flow}}}"
    if rest == list(keys):
        lines = [f"{'  ' * depth}{key}:" for depth, key in enumerate(keys)]
        block = newline.join([*lines, f"{'  ' * len(keys)}- {name}", ""])
        yield text + newline * (text[-1:] not in ("", "\n")) + block
    if node is None:
        return
    start, item = node.start_mark.index, flow[1:-1]
    if isinstance(node, yaml.ScalarNode):
        yield f"{text[:start].rstrip(' ')} {flow}{text[node.end_mark.index :]}"
    elif text[start] in "[{":
        yield f"{text[: start + 1]}{item}{', ' * bool(node.value)}{text[start + 1 :]}"
    else:
        indent = " " * node.start_mark.column
        yield f"{text[:start]}{'' if rest else '- '}{item}{newline}{indent}{text[start:]}"


def ways_to_remove(text: str, name: str) -> Iterator[str]:
    word = rf"""(['"]?){re.escape(name)}\1"""
    for pattern, left in (
        (rf"(?m)^ *- +{word} *(#.*)?\r?$\n?", ""),
        (rf"\s+- +{word}", " []"),
        (rf"{word}, *|, *(['\"]?){re.escape(name)}\2", ""),
        (word, ""),
    ):
        for found in re.finditer(pattern, text):
            yield text[: found.start()] + left + text[found.end() :]
