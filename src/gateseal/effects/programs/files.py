"""Programs that copy, move, link and pack files."""

import os
import re

from gateseal.effects import secrets, values
from gateseal.effects.findings import host_of
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call
from gateseal.effects.programs.entries import entry_for
from gateseal.effects.values import NAME, STAR
from gateseal.effects.workplaces import is_within
from gateseal.patterns import lazy_pattern

_SETTINGS_FOLDER = lazy_pattern(
    r"/(hooks|\.(claude|codex|gemini|cursor|copilot|opencode|pi|cline|ssh|aws|kube))$"
)
_REMOTE = lazy_pattern(r"^[^/:]+:")
_MOST_NEW_FOLDERS = 16


def _placements(call: Call, arguments: Arguments) -> list[tuple[str, str]]:
    """Each source, with a path where it may land. Of a source's two, the likelier comes last."""
    sources, folder = arguments.operands, arguments.value("-t", "--target-directory")
    if folder is not None:
        return [(source, _inside(folder, source)) for source in sources]
    if len(sources) < 2:
        if sources and values.has_hole(sources[0]):
            return [(sources[0], sources[0])]
        return []
    *sources, target = sources
    if arguments.has("-T", "--no-target-directory"):
        return [(source, target) for source in sources]
    if len(sources) > 1 or (values.has_glob(sources[0]) and not values.has_glob(target)):
        return [(source, _inside(target, source)) for source in sources]
    return [(sources[0], landing) for landing in _landings(call, sources[0], target)]


def _landings(call: Call, source: str, target: str) -> list[str]:
    """A source lands inside a folder, and in place of anything else. Both, if that is in doubt."""
    found, path, inside = call.found, call.path(target), _inside(target, source)
    around = found.surroundings
    if (
        target.endswith(("/", "."))
        or path in (around.home, around.project, *around.temporary)
        or found.is_surely_folder(path)
    ):
        return [inside]
    if found.is_likely_folder(path):
        return [target, inside]
    if found.may_be_folder(path) or _SETTINGS_FOLDER.search(path):
        return [inside, target]
    return [target]


def _inside(folder: str, source: str) -> str:
    name = os.path.basename(source.rstrip("/"))
    return f"{folder}/{NAME if name in ('.', '..') or values.has_hole(name) else name}"


def _carry(call: Call, source: str, target: str, *, recursive: bool) -> None:
    found, original = call.found, call.path(source)
    call.read(source, recursive=recursive)
    _keep_secrets_in_kind(call, original, call.path(target))
    found.origins[call.path(target)] = found.origins.get(original, original)
    call.write(target, call.seen[-1], recursive=recursive)
    if recursive and os.path.basename(source.rstrip("/")) == ".":
        _spill(call, source, target.removesuffix(NAME))
    if found.may_be_folder(original):
        found.make_folder(call.path(target))


def _keep_secrets_in_kind(call: Call, original: str, copy: str) -> None:
    """A new `.env` in the project, copied from another, shows and loses nothing."""
    found = call.found
    if not (secrets.is_env_file(copy) and secrets.is_env_file(original)):
        return
    found.looked_at.add(copy)
    if values.is_literal(copy) and not os.path.lexists(copy) and found.place == "here":
        real = found.resolve(copy)
        if is_within(real, found.surroundings.project) or found.workplaces.holding(real):
            found.used.add((call.source, copy))
            call.copies_secrets = sum(not word.startswith("-") for word in call.argv) == 3


def _carry_links(call: Call, placements: list[tuple[str, str]]) -> None:
    """A link that is moved, or copied as a link, leads to its target from the new place."""
    for source, name in dict(placements).items():
        if not source.endswith(("/", ".")) and (targets := call.found.link_at(call.path(source))):
            call.found.make_link(call.path(name), *targets)


def _spill(call: Call, source: str, target: str) -> None:
    """A folder's contents land in another. A wildcard stands for all but their dot files."""
    around = call.found.surroundings
    if call.path(target) not in (around.project, around.home):
        return  # Elsewhere, as in a scratch copy of the project, no agent would load them.
    for name in call.found.names_in(call.path(source)):
        if name.startswith("."):
            original, copied = call.path(f"{source}/{name}"), f"{target}/{name}"
            call.found.origins[call.path(copied)] = original
            call.write(copied, recursive=call.found.may_be_folder(original))


def copy(call: Call, arguments: Arguments) -> None:
    if arguments.has("-s", "--symbolic-link", "-l", "--link") and call.argv[0].endswith("cp"):
        link(call, arguments)
        return
    recursive = arguments.has("-r", "-R", "-a", "--recursive", "--archive")
    placements = _placements(call, arguments)
    for source, target in placements:
        _carry(call, source, target, recursive=recursive)
    keeps_links = recursive or arguments.has("-d", "-P", "--no-dereference")
    if keeps_links and not arguments.has("-L", "-H", "--dereference"):
        _carry_links(call, placements)


def ditto(call: Call, arguments: Arguments) -> None:
    """macOS's copier. It merges a folder's contents into the target, and packs and unpacks."""
    *sources, target = arguments.operands or [""]
    for source in sources:
        if arguments.has("-c"):
            call.read(source, recursive=True)
            call.write(target)
        elif arguments.has("-x"):
            call.read(source)
            _unpack(call, target, [])
        elif call.found.may_be_folder(call.path(source)):
            _carry(call, f"{source}/.", f"{target}/{NAME}", recursive=True)
        else:
            for landing in _landings(call, source, target):
                _carry(call, source, landing, recursive=True)


def move(call: Call, arguments: Arguments) -> None:
    placements = _placements(call, arguments)
    for source, target in placements:
        path = call.path(source)
        is_file = os.path.isfile(path) or bool(os.path.splitext(path)[1])
        recursive = call.found.may_be_folder(path) or not is_file
        _carry(call, source, target, recursive=recursive)
        # `mv * old/` tidies a folder, and is not to be taken for deleting it.
        call.delete(source, recursive=recursive and not source.endswith(STAR))
    _carry_links(call, placements)


def link(call: Call, arguments: Arguments) -> None:
    found, operands = call.found, arguments.operands
    placements = _placements(call, arguments) or [(each, _inside(".", each)) for each in operands]
    if arguments.has("-n", "-h", "--no-dereference") and len(operands) == 2:
        is_link = bool(found.link_at(call.path(operands[1])))
        placements = [(operands[0], operands[1])] if is_link else placements
    likeliest = dict(placements)
    for source, name in placements:
        path = call.path(name)
        symbolic = arguments.has("-s", "--symbolic", "--symbolic-link")
        target = source if symbolic and not arguments.has("-r") else call.path(source)
        found.touch("write", name, call.cwd, follow=False)
        # A link hands its target to whatever runs later, and a hard one cannot be seen through.
        found.touch("read", target, os.path.dirname(path), recursive="/." in target)
        if not symbolic:
            call.write(source, spares=True)
        if name == likeliest[source]:
            found.make_link(path, target)


def mkdir(call: Call, arguments: Arguments) -> None:
    # `install -d` is `mkdir -p`.
    parents = arguments.has("-p", "--parents", "-d", "--directory")
    for operand in arguments.operands:
        path = call.path(operand)
        if not (arguments.has("-p", "--parents") and call.found.may_be_folder(path)):
            call.write(operand)
        for _ in range(_MOST_NEW_FOLDERS if parents else 1):
            call.found.make_folder(path)
            path = os.path.dirname(path)


def transfer(call: Call, arguments: Arguments) -> None:
    """scp, rsync, and the `cp` and `sync` of clouds and containers."""
    if len(arguments.operands) < 2:
        return
    *sources, target = arguments.operands
    program = os.path.basename(call.argv[0])
    sends = _REMOTE.match(target) is not None or (
        values.has_hole(target[:1]) and program != "docker"
    )
    local = program in ("docker", "podman", "docker-compose")
    mirrors = any(name.startswith("--del") for name, _, _ in arguments.options)
    if arguments.has("--dry-run", "--dryrun") or (program == "rsync" and arguments.has("-n")):
        return
    if sends and not local:
        call.found.reach(host_of(target), sending=True)
    for source in sources:
        fetched = _REMOTE.match(source) is not None
        if fetched and not local:
            call.found.reach(host_of(source))
        elif not fetched:
            call.read(source, recursive=True)
            if arguments.has("--remove-source-files"):
                call.delete(source, recursive=True)
        if sends:
            continue
        content = values.DOWNLOADED if fetched and not local else None
        name = _REMOTE.sub("", source, count=1)
        if source.endswith("/"):
            call.write(f"{target}/{NAME}")
            if not arguments.has("--exclude", "--exclude-from", "-f", "--filter"):
                _spill(call, source, target)
        else:
            for landing in _landings(call, name, target):
                call.write(landing, content, recursive=True)
        if mirrors and (source.endswith("/") or "sync" in call.argv):
            call.delete(target, recursive=True)


def tar(call: Call, arguments: Arguments) -> None:
    argv, entry = call.argv, entry_for("tar")
    if entry and argv[1:] and re.fullmatch("[a-zA-Z]{1,32}", argv[1]):
        # In the old style the letters come first, and then their values in the same order.
        spelt, rest = [argv[0]], argv[2:]
        for letter in argv[1]:
            spelt += [f"-{letter}", rest.pop(0)] if letter in "fCTXIb" and rest else [f"-{letter}"]
        arguments = Arguments(entry, spelt + rest)
    archive = arguments.value("-f", "--file") or "-"
    folder = os.path.join(".", *arguments.values("-C", "--directory"))
    if arguments.has("-c", "--create", "-r", "--append", "-u", "--update"):
        call.write(archive)
        for member in arguments.operands:
            call.read(os.path.join(folder, member), recursive=True)
            if arguments.has("--remove-files"):
                call.delete(os.path.join(folder, member), recursive=True)
        for listing in arguments.values("-T", "--files-from"):
            for member in call.content_of(listing).split():
                call.read(member, recursive=True)
        return
    call.read(archive)
    if arguments.has("-x", "--extract", "--get") and not arguments.has("-O", "--to-stdout"):
        _unpack(call, folder, arguments.operands)
        if arguments.has("-P", "--absolute-names"):
            call.write(values.ANYTHING)


def unpack(call: Call, arguments: Arguments) -> None:
    """unzip, and 7z's `x`."""
    for archive in arguments.operands[:1]:
        call.read(archive)
    _unpack(call, arguments.value("-d", "-o") or ".", arguments.operands[1:])


def _unpack(call: Call, folder: str, members: list[str]) -> None:
    for member in members or [NAME]:
        call.write(f"{folder}/{member}")
    path = call.path(folder)
    if values.DOWNLOADED in call.seen[-1:]:
        call.found.downloads.add(path)


def dd(call: Call, arguments: Arguments) -> None:
    settings = dict(operand.partition("=")[::2] for operand in arguments.operands)
    call.read(settings.get("if", "-"))
    if "of" in settings:
        call.write(settings["of"], values.blurred(call.seen[-1]))
