"""YAML without what could hide a rule or exhaust memory: repeated keys, and nested aliases."""

from typing import Any

import yaml

MAX_NODES = 100_000
_LONGEST_NUMBER = 1000


def loads(text: str) -> Any:
    """Raises `ValueError`, whose message ends with the line and column where they are known."""
    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        if root is None:
            raise ValueError("it is empty")
        _check(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        raise ValueError(f"{error.problem}{_at(error.problem_mark)}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).partition("\n")[0]) from None
    except OverflowError:
        raise ValueError("a number or an escape is too large") from None
    except (AttributeError, LookupError):
        # PyYAML lets these out for a value that does not fit its explicit tag.
        raise ValueError("a value does not fit its tag") from None


def _check(root: yaml.Node) -> None:
    waiting = [root]
    for _ in range(MAX_NODES):
        if not waiting:
            return
        node = waiting.pop()
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                    raise ValueError(f"a key is repeated, or is not a name{_at(key.start_mark)}")
                seen.add(key.value)
                waiting.append(value)
        elif node.tag.endswith(":int") and len(node.value) > _LONGEST_NUMBER:
            # One in base 60, such as 1:30:00, takes quadratic time to read.
            raise ValueError(f"a number is too long{_at(node.start_mark)}")
        if len(waiting) > MAX_NODES:
            break
    raise ValueError(f"it stands for more than {MAX_NODES:,} values")


def _at(mark: Any) -> str:
    return f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
