"""Programs whose output can be worked out, which matters when it is piped or substituted."""

import binascii
import os
import re

from gateseal.effects import values
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call
from gateseal.effects.values import ANYTHING, NAME, STAR
from gateseal.patterns import lazy_pattern

_CONVERSION = lazy_pattern(r"%[-+ #0-9.*]*+[a-zA-Z%(]")
_MOST_CONVERSIONS = 10_000


def echo(call: Call, arguments: Arguments) -> None:
    words, letters = call.argv[1:], ""
    while words and re.fullmatch("-[neE]+", words[0]):
        letters += words.pop(0)
    text = " ".join(words)
    call.found.budget.spend(text.count("\\"))
    if "\\" in text:
        # sh and zsh resolve escapes even without -e, so both readings are kept.
        resolved = values.unescaped(re.sub(r"\\0(?=[0-7]{3})", r"\\", text))
        text = resolved if "e" in letters or resolved == text else f"{text}\n{resolved}"
    call.printed = text if "n" in letters else text + "\n"


def printf(call: Call, arguments: Arguments) -> None:
    template, *rest = call.argv[2 if call.argv[1:2] == ["--"] else 1 :] or [""]
    rest.reverse()

    def convert(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        value = rest.pop() if rest else ""
        if match[0] in ("%s", "%b"):
            return values.unescaped(value) if match[0] == "%b" else value
        return NAME if match[0][-1] in "diufxo" else values.blurred(value)

    call.found.budget.spend(sum(word.count("\\") for word in call.argv))
    template = values.unescaped(values.unglobbed(template))
    rounds = max(1, len(rest))
    rounds = -(-rounds // max(1, template.replace("%%", "").count("%")))
    values.check_length(len(template) * rounds)
    call.found.budget.spend(rounds * (2 * template.count("%") + len(template) // 16))
    call.printed = _CONVERSION.sub(convert, template)
    while rest and _CONVERSION.search(template.replace("%%", "")):
        count = len(rest)
        call.printed += _CONVERSION.sub(convert, template)
        if len(rest) == count:
            break


def pwd(call: Call, arguments: Arguments) -> None:
    call.printed = call.cwd + "\n"


def cat(call: Call, arguments: Arguments) -> None:
    texts = call.seen or [call.content_of("-")]
    call.printed = values.blurred(*texts) if arguments.options else values.joined(texts)


def tee(call: Call, arguments: Arguments) -> None:
    call.printed = call.content_of("-")
    appends = arguments.has("-a", "--append")
    for path in arguments.operands:
        call.write(path, call.printed, spares=appends or None)


def base64(call: Call, arguments: Arguments) -> None:
    text = values.joined(call.seen) or call.content_of("-")
    if arguments.has("-d", "-D", "--decode") and text.isascii():
        try:
            decoded = binascii.a2b_base64("".join(text.split()), strict_mode=True).decode("ascii")
        except ValueError:
            return
        # Code that is hidden from the reader stays suspect, even when it can be decoded.
        call.printed = f"{decoded}\n{ANYTHING}"


def basename(call: Call, arguments: Arguments) -> None:
    path, suffix = [*arguments.operands, "", ""][:2]
    name = os.path.basename(path.rstrip("/")).removesuffix(suffix)
    call.printed = (NAME if values.has_hole(name) or arguments.options else name) + "\n"


def dirname(call: Call, arguments: Arguments) -> None:
    call.printed = "".join(
        (ANYTHING if values.has_hole(path) else os.path.dirname(path.rstrip("/") or "/") or ".")
        + "\n"
        for path in arguments.operands
    )


def realpath(call: Call, arguments: Arguments) -> None:
    if not arguments.has("--relative-to", "--relative-base"):
        call.printed = "".join(call.path(path) + "\n" for path in arguments.operands)


def which(call: Call, arguments: Arguments) -> None:
    call.printed = "".join(
        (name if "/" in name else f"/usr/bin/{name}") + "\n" for name in arguments.operands
    )


def ls(call: Call, arguments: Arguments) -> None:
    if arguments.has("-l", "-R", "-a", "-A", "-s", "-i"):
        return
    exact = arguments.has("-d")
    call.printed = "".join(
        (path if exact or values.has_glob(path) or values.has_hole(path) else STAR) + "\n"
        for path in arguments.operands or ["."]
    )


def mktemp(call: Call, arguments: Arguments) -> None:
    temporary = call.environment.get("TMPDIR") or values.temporary_folder(call.found.surroundings)
    template = arguments.operands[0] if arguments.operands else None
    folder = arguments.value("-p", "--tmpdir")
    if folder is None and (template is None or arguments.has("-t", "--tmpdir")):
        folder = temporary
    # Each result gets a name of its own, so that what is written there can be told apart.
    call.found.temporary_names += 1
    name = re.sub("X{3,}|$", f"XXXXXX{call.found.temporary_names}", template or "tmp.", count=1)
    path = os.path.join(folder or "", name) + (arguments.value("--suffix") or "")
    call.write(path)
    if arguments.has("-d", "--directory"):
        call.found.make_folder(call.path(path))
    call.printed = path + "\n"


def date(call: Call, arguments: Arguments) -> None:
    formats = [each for each in arguments.operands if each.startswith("+")]
    if formats and len(formats[0]) > _MOST_CONVERSIONS:
        call.printed = ANYTHING
    elif formats:
        call.printed = (
            re.sub(r"(%[-_0^:]*\w)+", NAME, formats[0][1:].replace("%D", ANYTHING)) + "\n"
        )
    else:
        call.printed = NAME + "\n"


def reshape(call: Call, arguments: Arguments) -> None:
    """`tr` and `cut`: a name stays a name, unless a slash is put in."""
    text = values.joined(call.seen) or call.content_of("-")
    is_name = not (values.is_literal(text) or values.has_hole(text) or "/" in text)
    if is_name and set("".join(arguments.operands[1:])).isdisjoint("/."):
        call.printed = NAME + "\n"
    elif call.argv[1:] in (["\\n", "\\0"], ["\\n", " "], ["\\0", "\\n"]):
        call.printed = text
