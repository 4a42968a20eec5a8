"""git. Each subcommand has an entry of its own in the catalog, named `git-SUBCOMMAND`."""

import os
import re

from gateseal.addresses import plain_remote
from gateseal.effects import repository, values
from gateseal.effects.findings import host_of, port_of
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call
from gateseal.effects.programs.entries import entry_for
from gateseal.effects.values import FOLDERS, NAME, word_set
from gateseal.effects.workplaces import is_within
from gateseal.patterns import lazy_pattern

_MAIN_BRANCHES = frozenset({"main", "master", "trunk", "production", "prod"})
_SHARED_BRANCH = lazy_pattern(
    r"dev|develop|development|staging|stable|next|gh-pages|release.*|\d.*"
)
_VERSION_TAG = lazy_pattern(r"refs/tags/.*|v?\d+(?>\.\d+)++([-+.]?\w[\w.]*)?")
_RUNS_A_COMMAND = lazy_pattern(
    r"core\.(pager|editor|sshcommand|fsmonitor|askpass|gitproxy)|sequence\.editor|diff\.external"
    r"|pager\..*|gpg\.program|.*\.(textconv|cmd|command|clean|smudge|process|driver|helper)"
    r"|.*\.(upload|receive)pack"
)
_COMMAND_VARIABLES = word_set(
    """GIT_SSH_COMMAND GIT_SSH GIT_PAGER PAGER GIT_EDITOR EDITOR VISUAL
    GIT_SEQUENCE_EDITOR GIT_EXTERNAL_DIFF GIT_ASKPASS GIT_PROXY_COMMAND"""
)
_MOVING_VARIABLES = word_set("GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR GIT_NAMESPACE")
_SETS_OF_REFS = {
    "--all": "--branches",
    "--branches": "--branches",
    "--tags": "--tags",
    "--mirror": "--all",
}
_SKIPS_HOOKS = {"HUSKY": "0", "LEFTHOOK": "0", "HUSKY_SKIP_HOOKS": "1", "OVERCOMMIT_DISABLE": "1"}
_HAS_HOOKS = frozenset({"commit", "push", "merge", "rebase", "am", "pull", "cherry-pick"})
_BRANCH_NAME = lazy_pattern(r"(origin|upstream|feat|feature|fix|chore|dependabot|renovate)/.")
_FILE_NAME = lazy_pattern(
    r"^\.|/$|^:|(?<!\d)\.[A-Za-z]{1,5}$|\d\.[a-z]{2,4}$|^(Makefile|Dockerfile|Gemfile)$"
)


def git(call: Call, arguments: Arguments) -> None:
    call.found.depends_on_git(call.cwd)
    is_configured = arguments.options or call.environment or call.found.git_settings
    settings = _settings(call, arguments) if is_configured else {}
    for key, value in settings.items():
        if _RUNS_A_COMMAND.fullmatch(key) and value:
            call.run_shell(value.removeprefix("!"))
    for name in _COMMAND_VARIABLES.intersection(call.environment):
        call.run_shell(call.environment[name])
    if not arguments.rest:
        call.plain = True
        return
    subcommand, *rest = arguments.rest
    if subcommand in _HAS_HOOKS and _skips_hooks(call, settings):
        call.flag("git.hooks", "its hooks are switched off")
    if subcommand == "push" and any(
        re.match(r"remote\..*\.(push|mirror)|push\.default", key) for key in settings
    ):
        call.cannot_tell("a setting decides what is pushed")
    if not values.is_literal(subcommand):
        call.cannot_tell("its subcommand is not known in advance")
    elif entry_for(f"git-{subcommand}"):
        whole, call.argv = call.argv, arguments.rest
        call.followers.entry(call, f"git-{subcommand}")
        call.argv = whole
        is_moved = arguments.has("--git-dir", "--work-tree") or _MOVING_VARIABLES & {
            *call.environment
        }
        is_known = call.found.place == "here" and values.is_literal(call.cwd) and not is_moved
        if (call.risks or call.push) and is_known:
            folder = call.found.resolve(call.cwd)
            call.repository = repository.work_tree(folder)
            call.address = _address(call, call.push[0], settings) if call.push else None
            # `git worktree remove` reaches into another folder.
            if subcommand != "worktree" and call.found.workplaces.is_scratch(folder):
                call.risks.pop("git.discard", None)
    elif alias := settings.get(f"alias.{subcommand.lower()}") or _configured(
        call, "alias", subcommand
    ):
        script = alias[1:] if alias.startswith("!") else f"git {alias}"
        call.printed = call.run_shell(f'{script} "$@"', ["git", *rest])


def _settings(call: Call, arguments: Arguments) -> dict[str, str]:
    environment = call.environment
    pairs = [setting.partition("=")[::2] for setting in arguments.values("-c")]
    for key, variable in (each.partition("=")[::2] for each in arguments.values("--config-env")):
        pairs.append((key, environment.get(variable, values.ANYTHING)))
    for name, key in environment.items():
        if name.startswith("GIT_CONFIG_KEY_"):
            pairs.append((key, environment.get(name.replace("KEY", "VALUE"), values.ANYTHING)))
    pairs += re.findall(r"'([^'=]+)'?='?([^']*)'", environment.get("GIT_CONFIG_PARAMETERS", ""))
    return call.found.git_settings | {key.lower(): value for key, value in pairs}


def _skips_hooks(call: Call, settings: dict[str, str]) -> bool:
    switched_off = any(call.environment.get(name) == off for name, off in _SKIPS_HOOKS.items())
    return switched_off or "core.hookspath" in settings or bool(call.environment.get("SKIP"))


def _configured(call: Call, section: str, key: str) -> str | None:
    """A setting from the repository's configuration, or else the user's."""
    for text in (_own_settings(call), repository.small_file(call.home + "/.gitconfig")):
        for body in _sections(text, section):
            if match := re.search(rf"(?im)^\s*{re.escape(key)}\s*=\s*(.*)", body):
                return match[1].strip().strip('"')
    return None


def _own_settings(call: Call) -> str:
    copies = call.found.surroundings.copies
    return repository.git_file(call.cwd, "config", copies) if values.is_literal(call.cwd) else ""


def _sections(text: str, name: str) -> list[str]:
    return re.findall(rf"(?ims)^\s*\[{re.escape(name)}\](.*?)(?=^\s*\[|\Z)", text)


def _branch(call: Call) -> str | None:
    if call.found.branch is not None:
        return call.found.branch
    if "GIT_DIR" in call.environment or not values.is_literal(call.cwd):
        return None
    return repository.current_branch(call.cwd)


def push(call: Call, arguments: Arguments) -> None:
    remote, *refspecs = arguments.operands or ["origin"]
    if arguments.has("--repo"):
        refspecs = arguments.operands
    if ":" in remote or values.has_hole(remote):
        is_elsewhere = ":" in remote and not _is_a_remote(call, remote)
        call.found.reach(host_of(remote), sending=is_elsewhere, port=port_of(remote))
    else:
        call.found.use_network()
    rehearses = arguments.has("-n", "--dry-run") and not arguments.has("--no-dry-run")
    if rehearses or arguments.has("--help"):
        return
    destination = arguments.value("--repo") or (
        remote if arguments.operands else _default_remote(call)
    )
    call.push = (
        values.shown(destination) or "?",
        *(refs for flag, refs in _SETS_OF_REFS.items() if arguments.has(flag)),
    )
    if arguments.has("--tags", "--all", "--mirror"):
        call.push += tuple(_source(refspec) for refspec in refspecs)
        return
    if not refspecs and (branch := _branch(call)):
        follows = _configured(call, "push", "default") in ("upstream", "tracking")
        upstream = _configured(call, f'branch "{branch}"', "merge") if follows else None
        refspecs = [_configured(call, f'remote "{remote}"', "push") or upstream or branch]
    if not arguments.has("-d", "--delete"):
        call.push += tuple(filter(None, map(_source, refspecs or ["HEAD"])))
    for refspec in refspecs or ["HEAD"]:
        call.found.budget.spend(100)  # It reads the repository's files.
        if refspec.startswith(("+", ":")):
            call.flag("git.rewrite", "it forces or deletes a branch on the remote")
        target: str | None = refspec.removeprefix("+").rpartition(":")[2]
        target = _branch(call) if target in ("HEAD", "@") else target
        if target is None or target == NAME or values.has_hole(target[:1] + remote):
            call.cannot_tell("the branch that is pushed is not known in advance")
            continue
        name = re.sub("^(refs/)?heads/", "", target)
        if risk := risk_of_pushing_to(name, repository.default_branch(call.cwd)):
            call.flag(*risk)
            if risk[0] == "git.push-main":
                call.branches.add(values.shown(name) or "?")
        if arguments.has("--force-with-lease") and (risk or _SHARED_BRANCH.fullmatch(name)):
            call.flag("git.rewrite", "it forces a branch that others build on")


def risk_of_pushing_to(name: str, default_branch: str) -> tuple[str, str] | None:
    """The risk and its note, for a branch's short name or a tag's."""
    if name in _MAIN_BRANCHES or "*" in values.unglobbed(name):
        return "git.push-main", f"it pushes to {values.shown(name)}"
    if _VERSION_TAG.fullmatch(name):
        return "publish", "it pushes a release tag"
    if name == default_branch:
        return "git.push-main", f"it pushes to {name}, the remote's default branch"
    return None


def _is_a_remote(call: Call, address: str) -> bool:
    """Whether the repository already has this address, in any of its spellings."""
    known = re.findall(r"(?m)^\s*url\s*=\s*(\S+)", _own_settings(call))
    return plain_remote(address).lower() in (plain_remote(url).lower() for url in known)


def _address(call: Call, remote: str, settings: dict[str, str]) -> str | None:
    """Where a remote's name leads. None if it is no name that the repository has."""
    own = _own_settings(call)
    is_redirected = re.search(r"(?im)^\s*\[(url|include|remote\.)", own)
    if is_redirected or any(key.startswith(("remote.", "url.", "include")) for key in settings):
        return "?"
    section = "\n".join(_sections(own, f'remote "{remote}"'))
    urls = re.findall(r'(?im)^\s*(?:push)?url\s*=\s*"?([^\s"]+)', section)
    return " and ".join(dict.fromkeys(map(plain_remote, urls))) or None


def change_remote(call: Call, arguments: Arguments) -> None:
    """What is pushed later in this command may go elsewhere than the repository now says."""
    call.found.git_settings["remote."] = ""


def add_worktree(call: Call, arguments: Arguments) -> None:
    found = call.found
    for folder in arguments.operands[:1]:
        path = call.path(folder)
        if values.is_literal(path + call.cwd) and found.place == "here":
            here = found.resolve(call.cwd)
            if is_within(here, found.surroundings.project) or found.workplaces.holding(here):
                found.workplaces.add_worktree(found.resolve(path))
        call.write(folder)
        found.make_folder(path)


def _source(refspec: str) -> str:
    """The local side of a refspec, as `git rev-parse` takes it."""
    source = refspec.removeprefix("+").partition(":")[0]
    return source if values.is_literal(source) else "?"


def _default_remote(call: Call) -> str:
    section = f'branch "{_branch(call)}"'
    settings = ((section, "pushRemote"), ("remote", "pushDefault"), (section, "remote"))
    return next(filter(None, (_configured(call, *setting) for setting in settings)), "origin")


def switch(call: Call, arguments: Arguments) -> None:
    """`git switch`, and `git checkout`, which may restore files instead."""
    created = arguments.value("-b", "-B", "-c", "-C", "--create", "--orphan")
    operands = arguments.operands
    if created is None and call.argv[0] == "checkout" and operands:
        first = operands[0]
        names_files = (
            len(operands) > 1
            or (arguments.separator is not None and arguments.separator < len(call.argv) - 1)
            or values.has_glob(values.globbing(first))
            or FOLDERS in first
            or (bool(_FILE_NAME.search(first)) and not _BRANCH_NAME.match(first))
            or (values.is_literal(first) and os.path.lexists(call.path(first)))
        )
        if names_files and not (len(call.argv) == 2 and _is_branch(call, first)):
            if not arguments.has("--ours", "--theirs"):
                call.flag("git.discard", "it overwrites changes to these files")
            restore(call, arguments)
            return
    if target := created or (operands[0] if operands else None):
        previous = target == "-" or target.startswith("@")
        call.found.branch = values.ANYTHING if previous else target.removeprefix("origin/")


def _is_branch(call: Call, name: str) -> bool:
    if not values.is_literal(call.cwd + name) or ".." in name:
        return False
    places = (f"refs/heads/{name}", f"refs/remotes/origin/{name}")
    packed = repository.git_file(call.cwd, "packed-refs")
    return any(f" {ref}\n" in packed or repository.git_file(call.cwd, ref) for ref in places)


def restore(call: Call, arguments: Arguments) -> None:
    for path in arguments.operands:
        if path.startswith(".") and path.strip("./"):
            call.write(path)


def show(call: Call, arguments: Arguments) -> None:
    """Subcommands that print what files hold, now or in a commit (`HEAD:.env`)."""
    summarises = arguments.has("--stat", "--name-status", "--quiet", "--numstat", "--oneline")
    if arguments.has("--name-only"):
        call.printed = f"{FOLDERS}/{NAME}\n"
    elif not summarises or arguments.has("-p"):
        for operand in arguments.operands:
            path = operand.rpartition(":")[2]
            if not operand.startswith((":!", ":^", ":(")) and ".." not in path.strip("./")[:64]:
                call.found.touch(
                    "read", path if _FILE_NAME.search(path) or "/" in path else "", call.cwd
                )


def list_files(call: Call, arguments: Arguments) -> None:
    patterns = [each for each in arguments.operands if not each.startswith(":")] or ["."]
    call.printed = "".join(
        f"{FOLDERS}/{values.globbing(each)}\n" if "*" in each else f"{each}/{FOLDERS}/{NAME}\n"
        for each in map(values.unglobbed, patterns)
    )


def describe(call: Call, arguments: Arguments) -> None:
    """`git rev-parse`, and the other ways to ask where one is."""
    project = call.found.surroundings.project
    top = repository.work_tree(call.cwd) if values.is_literal(call.cwd) else None
    if top is None:
        top = project if project and is_within(call.cwd, project) else values.ANYTHING
    if arguments.has("--show-toplevel"):
        call.printed = top + "\n"
    elif arguments.has("--git-dir", "--git-common-dir", "--absolute-git-dir", "--git-path"):
        call.printed = os.path.join(top, ".git", *arguments.operands[:1]) + "\n"
    elif arguments.has("--abbrev-ref", "--show-current") or call.argv[0] == "symbolic-ref":
        is_current = arguments.operands in ([], ["HEAD"])
        call.printed = ((_branch(call) if is_current else None) or NAME) + "\n"
    elif not arguments.has("--show-cdup", "--show-prefix"):
        call.printed = NAME + "\n"


def symbolic_ref(call: Call, arguments: Arguments) -> None:
    """With one name it reads, and with two it writes."""
    if len(arguments.operands) < 2:
        describe(call, arguments)
        return
    call.plain = False
    name, target, *_ = arguments.operands
    if name == "HEAD" or not values.is_literal(name):
        call.found.branch = target.removeprefix("refs/heads/")


def clone(call: Call, arguments: Arguments) -> None:
    for address in arguments.operands[:1]:
        if address.startswith("ext::"):
            call.run_shell(address.removeprefix("ext::"))
        elif ":" in address or values.has_hole(address):
            call.found.reach(host_of(address), port=port_of(address))
        name = os.path.basename(address.rstrip("/")).removesuffix(".git")
        folder = (arguments.operands[1:] or [NAME if values.has_hole(name) else name])[-1]
        call.write(folder)
        call.found.make_folder(call.path(folder))


def config(call: Call, arguments: Arguments) -> None:
    operands = arguments.operands
    verb = operands[0] if operands and "." not in operands[0] else None
    key, *value = operands[verb is not None :] or [""]
    removes = verb == "unset" or arguments.has("--unset", "--unset-all", "--remove-section")
    reads = verb in ("get", "list") or arguments.has("--get", "--get-all", "--get-regexp")
    file = arguments.value("-f", "--file")
    if reads or not (value or removes or arguments.has("-e", "--edit")):
        call.read(file or "-")
        call.plain = True
        return
    if arguments.has("--global"):
        file = call.home + "/.gitconfig"
    if file := "/etc/gitconfig" if arguments.has("--system") else file:
        call.write(file)
    key = key.lower()
    call.found.git_settings[key] = "".join(value[:1])
    runs = key.startswith("alias.") and "".join(value).startswith("!")
    harmless = value in (["cat"], ["true"], ["false"], ["vim"], ["nano"], ["less"])
    if removes and key.startswith("credential."):
        return
    if (
        runs
        or key.startswith(("core.hookspath", "include"))
        or (_RUNS_A_COMMAND.fullmatch(key) and not harmless)
    ):
        call.flag("git.hooks", f"it changes {key}")
