"""Sorting a command line into options and operands, by a program's entry in the catalog."""

from typing import NamedTuple

from gateseal.effects.programs.entries import ALWAYS, Condition, Entry, Line

_REST_ROLES = ("command", "shell...")


class Operand(NamedTuple):
    text: str
    position: int
    doubtful: bool
    """It follows an option that the catalog does not know, and may be that option's value."""


class Arguments:
    def __init__(self, entry: Entry, argv: list[str]) -> None:
        self.options: list[tuple[str, str | None, int]] = []
        self.all_operands: list[Operand] = []
        self.separator: int | None = None
        """The position of `--`."""
        self._split(entry, argv)

        self.roles: tuple[str, ...] = ("mention...",)
        self.rest: list[str] = []
        """The command line that a wrapper hands on."""
        self.rest_is_doubtful = False
        self._skipped = 0
        for line in reversed(entry.operands):
            if self._take_roles(line.condition, line.words, argv):
                break
        self.operands = [each.text for each in self.all_operands[self._skipped :]]
        """Those after the subcommand."""
        self._spellings = _spellings(self.options)

    def has(self, *names: str) -> bool:
        return not self._spellings.isdisjoint(names)

    def values(self, *names: str) -> list[str]:
        return [value for name, value, _ in self.options if name in names and value is not None]

    def value(self, *names: str) -> str | None:
        found = self.values(*names)
        return found[-1] if found else None

    def lines_met(self, lines: list[Line]) -> list[Line]:
        first = self.all_operands[0] if self.all_operands else None
        # The subcommand alone rules out most of a large entry.
        subcommand = first.text if first and not first.doubtful else None
        return [
            line
            for line in lines
            if line.condition is ALWAYS
            or (
                (subcommand is None or not line.subcommands or subcommand in line.subcommands)
                and _options_meet(line.condition, self._spellings)
                and self._leading(line.condition) is not None
            )
        ]

    def with_roles(self) -> list[tuple[str, str]]:
        """Operands with their roles. One role, marked `...`, takes all that the others leave."""
        roles, count = list(self.roles), len(self.operands)
        if not count or self.roles == ("text...",):
            return []
        for index, role in enumerate(self.roles):
            if role.endswith("..."):
                roles[index : index + 1] = [role[:-3]] * max(0, count - len(self.roles) + 1)
        return list(zip(roles + ["mention"] * count, self.operands, strict=False))

    def _take_roles(self, condition: Condition, roles: tuple[str, ...], argv: list[str]) -> bool:
        skipped = 0 if condition is ALWAYS else self._leading(condition)
        if skipped is None:
            return False
        options, operands, first = self.options, self.all_operands, None
        if roles[-1] in _REST_ROLES and (index := skipped + len(roles) - 1) < len(operands):
            # From here on, options belong to the other program.
            first = operands[index]
            options = [option for option in options if option[2] < first.position]
            operands = operands[:index]
        if condition.options and not _options_meet(condition, _spellings(options)):
            return False
        self.options, self.all_operands = options, operands
        self.roles, self._skipped = roles, skipped
        if first:
            self.rest, self.rest_is_doubtful = argv[first.position :], first.doubtful
        return True

    def _leading(self, condition: Condition, term: int = 0, at: int = 0) -> int | None:
        """How many operands the condition's words use up, or None if it does not hold."""
        operands, sequence = self.all_operands, condition.sequence
        if term == len(sequence):
            if condition.ends and at < len(operands):
                return None
            barred = any(no.covers(each.text) for no in condition.without for each in operands)
            return None if barred else at
        choice = sequence[term]
        for index in range(at, len(operands)):
            if choice is None:
                used = self._leading(condition, term + 1, index)
            elif choice.covers(operands[index].text):
                used = self._leading(condition, term + 1, index + 1)
            else:
                used = None
            if used is not None or not (choice is None or operands[index].doubtful):
                return used
        return None

    def _split(self, entry: Entry, argv: list[str]) -> None:
        doubtful, only_operands, position = False, False, 0
        while (position := position + 1) < len(argv):
            text = argv[position]
            if text[:1] == "+" and "plus-options" in entry.switches and not self.all_operands:
                self.options.append((text, None, position))
            elif only_operands or len(text) < 2 or text[0] != "-":
                self.all_operands.append(Operand(text, position, doubtful))
                only_operands |= "ordered" in entry.switches and not doubtful
                doubtful = False
            elif text == "--":
                only_operands, doubtful, self.separator = True, False, position
            else:
                start = position
                for name, value in _options_in(text, entry):
                    if value is None and name in entry.roles and position + 1 < len(argv):
                        position = min(position + 1 + (name in entry.pairs), len(argv) - 1)
                        value = argv[position]
                    self.options.append((name, value, start))
                    doubtful = value is None and name not in entry.flags


def _options_in(text: str, entry: Entry) -> list[tuple[str, str | None]]:
    name, equals, value = text.partition("=")
    known = name in entry.roles or name in entry.flags
    if text[1] == "-" or (known and len(name) > 2) or "long-options" in entry.switches:
        if not known and "abbreviates" in entry.switches:
            longer = [each for each in (*entry.roles, *entry.flags) if each.startswith(name)]
            name = min(longer, key=lambda each: (len(each), each), default=name)
        return [(name, value if equals else None)]
    options: list[tuple[str, str | None]] = []
    for index, letter in enumerate(text[1:], start=2):
        short = f"-{letter}"
        if short in entry.roles or short in entry.attached or text.startswith("=", index):
            # Some parsers take `-o=x` for `-o x`, but to all of them `-F=` has a value.
            rest = text[index:]
            return [*options, (short, rest.removeprefix("=") or rest or None)]
        options.append((short, None))
    return options


def _spellings(options: list[tuple[str, str | None, int]]) -> set[str]:
    spellings: set[str] = set()
    for name, value, _ in options:
        spellings.update((name,) if value is None else (name, f"{name}={value}"))
    return spellings


def _options_meet(condition: Condition, spellings: set[str]) -> bool:
    for wanted, choice in condition.options:
        present = not choice.words.isdisjoint(spellings)
        if not present and choice.globs:
            present = any(map(choice.covers, spellings))
        if present != wanted:
            return False
    return True
