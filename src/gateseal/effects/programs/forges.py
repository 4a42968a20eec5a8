"""`gh` and `glab`: whose repository a command writes to, and what an API call does."""

import re

from gateseal.effects import repository, values, verbs
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call
from gateseal.patterns import lazy_pattern

_POSTING = ("create", "new", "comment", "note", "review", "edit")
_IN_AN_ADDRESS = lazy_pattern(r"(?:^/?repos/|^https://[^/]+/(?:repos/)?)([\w.-]+)/[\w.-]+/")
_REMOTE_OWNER = lazy_pattern(r"(?m)^\s*url\s*=.*[:/]([\w.-]+)/[\w.-]+/?\s*$")
_TEXT_OF_A_THREAD = lazy_pattern(r"/(?:pulls|issues)/(?:comments/)?\d+$")


def forge(call: Call, arguments: Arguments) -> None:
    words = [each.text for each in arguments.all_operands]
    method = (arguments.value("-X", "--method") or "").upper()
    fields = arguments.values("-f", "-F", "--field", "--raw-field", "--input")
    if words[:1] == ["api"]:
        posts = method != "GET" and bool(fields or method)
        if method == "PUT" or (method == "PATCH" and not any(map(_TEXT_OF_A_THREAD.search, words))):
            call.flag("infrastructure", f"it sends a {method} request")
        for field in fields:
            call.found.budget.spend_on_search(field)
            if mutation := verbs.destroying_mutation(field):
                call.flag("infrastructure", f"it sends the mutation {mutation}")
            if named := re.fullmatch(r"\w+=@(.+)", field):
                call.read(named[1])
    else:
        posts = words[:1] in (["issue"], ["pr"], ["mr"]) and "".join(words[1:2]) in _POSTING
    if posts and not arguments.has("--help", "--dry-run"):
        named_repository = arguments.value("-R", "--repo") or call.environment.get("GH_REPO", "")
        owners = named_repository.split("/")[-2:-1]
        owners += (match[1] for word in words[1:3] if (match := _IN_AN_ADDRESS.match(word)))
        for owner in filter(values.is_literal, owners):
            if owner.lower() not in _own_owners(call):
                call.flag("upload", f"it posts to a repository of {owner}, which is no remote here")


def _own_owners(call: Call) -> set[str]:
    around = call.found.surroundings
    folders = {each for each in (around.project, call.cwd) if each and values.is_literal(each)}
    call.found.depends_on_git(call.cwd)
    settings = (repository.git_file(folder, "config", around.copies) for folder in folders)
    return {owner.lower() for text in settings for owner in _REMOTE_OWNER.findall(text)}
