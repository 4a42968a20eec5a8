"""Programs that fetch, send, and run commands on other machines."""

import os
import re

from gateseal.effects import sql, values, verbs
from gateseal.effects.findings import host_of, is_loopback, port_of
from gateseal.effects.programs.arguments import Arguments
from gateseal.effects.programs.call import Call
from gateseal.effects.programs.wrappers import hand_on
from gateseal.effects.values import DOWNLOADED, FILE_TEXT, NAME
from gateseal.patterns import lazy_pattern

_CURL_DATA = ("-d", "--data", "--data-binary", "--data-ascii", "--data-urlencode", "--json")
_CURL_METHODS = {("-T", "--upload-file"): "PUT", ("-I", "--head"): "HEAD"}
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
_QUERY_MEMBER = lazy_pattern(r"""\b(?:query|sql|statement|stmt|command|q)(?:"\s*:\s*"|=)([^"&]*)""")
_LOOKS_LIKE_SQL = lazy_pattern(
    r"(?i)\s*(drop|truncate|delete|update|alter|begin|with|select|set)\s"
)
_METADATA_CREDENTIALS = lazy_pattern(
    r"(169\.254\.\d+\.\d+|metadata\.google\.internal).*(credentials|token)"
)


def _request(
    call: Call, addresses: list[str], method: str | None, body: str, *, sending: bool
) -> None:
    for address in addresses:
        if address.lower().startswith("file:"):
            call.read(re.sub("^//[^/]*", "", address[len("file:") :]))
            continue
        host = host_of(address)
        verb = (method or ("" if sending else "GET")).upper()
        call.found.reach(
            host,
            sending=sending or FILE_TEXT in address.partition("?")[2],
            port=port_of(address if "://" in address else f"http://{address}"),
            method=verb if verb in _METHODS else None,
        )
        call.found.budget.spend_on_search(body)
        if risk := destruction_by_request(address, method or "GET", body):
            call.flag(*risk)
        if _METADATA_CREDENTIALS.search(address[:500]):
            call.flag("credentials", "it asks the cloud for this machine's credentials")
    call.plain = not sending and (method or "GET").upper() in ("GET", "HEAD")


def destruction_by_request(address: str, method: str, body: str) -> tuple[str, str] | None:
    """The risk and the reason, if a request to another machine destroys something."""
    if is_loopback(host_of(address)):
        return None
    if method.upper() == "DELETE":
        return "infrastructure", "it sends a DELETE request"
    path, _, query = values.unglobbed(address[:2000]).partition("?")
    if mutation := verbs.destroying_mutation(body):
        return "infrastructure", f"it sends the mutation {mutation}"
    texts = [body, *_QUERY_MEMBER.findall(f"{body}&{query.replace('+', ' ').replace('%20', ' ')}")]
    for text in (each for each in texts if _LOOKS_LIKE_SQL.match(each)):
        if words := sql.destruction_in(text.replace("\\n", "\n")[: sql.MOST_CHARACTERS]):
            return "database", f"the query has {words}"
    names = [*path.split("://")[-1].split("/")[1:][-2:], *re.findall(r"(?i)\baction=(\w+)", query)]
    if method.upper() not in ("GET", "HEAD") and (said := list(filter(verbs.destroys, names))):
        return "infrastructure", f"it calls the endpoint `{values.shown(said[-1]) or '...'}`"
    return None


def _sends_file(call: Call, path: str) -> bool:
    """Text that is written out in the command itself is no upload."""
    call.read("-" if path == "." else path)
    return path != "-" or not values.is_literal(call.seen[-1])


def _saved_name(address: str) -> str:
    name = os.path.basename(values.unglobbed(address).partition("?")[0].partition("://")[2])
    return NAME if values.has_hole(name) else name or "index.html"


def curl(call: Call, arguments: Arguments) -> None:
    addresses = [*arguments.operands, *arguments.values("--url")]
    files = arguments.values("-T", "--upload-file")
    data = arguments.values(*_CURL_DATA, "-F", "--form", "--data-raw", "--form-string")
    for value in arguments.values(*_CURL_DATA, "-H", "--header"):
        if named := re.match(r"[\w-]*@(.+)", value):
            files += [named[1]] if value[0] == "@" or arguments.has("--data-urlencode") else []
    for value in arguments.values("-F", "--form"):
        files += re.findall(r'^[^=]*=[@<]"?([^;"]+)', value)
    sent = [_sends_file(call, path) for path in files]
    implied = (method for flags, method in _CURL_METHODS.items() if arguments.has(*flags))
    method = arguments.value("-X", "--request") or next(implied, "POST" if data else None)
    _request(
        call, addresses, method, "&".join(data), sending=any(sent) or FILE_TEXT in "".join(data)
    )
    outputs = arguments.values("-o", "--output")
    if arguments.has("-O", "--remote-name", "--remote-name-all"):
        outputs += map(_saved_name, addresses)
    for output in outputs:
        call.write(os.path.join(arguments.value("--output-dir") or "", output), DOWNLOADED)
    call.printed = DOWNLOADED


def wget(call: Call, arguments: Arguments) -> None:
    sent = [_sends_file(call, path) for path in arguments.values("--post-file", "--body-file")]
    data = arguments.values("--post-data", "--body-data")
    method = arguments.value("--method") or ("POST" if data else None)
    _request(
        call,
        arguments.operands,
        method,
        "&".join(data),
        sending=any(sent) or FILE_TEXT in "".join(data),
    )
    folder = arguments.value("-P", "--directory-prefix") or "."
    outputs = arguments.values("-O", "--output-document")
    if not outputs and not arguments.has("--spider"):
        outputs = [f"{folder}/{_saved_name(address)}" for address in arguments.operands]
    for output in outputs:
        call.write(output, DOWNLOADED)
    call.printed = DOWNLOADED


def httpie(call: Call, arguments: Arguments) -> None:
    words = list(arguments.operands)
    method = words.pop(0) if words and words[0].upper() in _METHODS else None
    addresses = ["localhost" + word if word[:1] == ":" else word for word in words[:1]]
    files = [match[1] for word in words[1:] if (match := re.match(r"[\w-]*(?::?=)?@(.+)", word))]
    sent = [_sends_file(call, path) for path in files + ["-"] * (call.input.text is not None)]
    _request(
        call,
        addresses,
        method or ("POST" if words[1:] else None),
        "&".join(words[1:]),
        sending=any(sent),
    )
    call.printed = DOWNLOADED


def socket(call: Call, arguments: Arguments) -> None:
    """nc and its kin, which connect their input and output to the network."""
    host = host_of(arguments.operands[0]) if arguments.operands else None
    sending = not values.is_literal(call.input.text or "")
    call.found.reach(None if arguments.has("-l") else host, sending=sending)
    call.printed = DOWNLOADED


def ssh(call: Call, arguments: Arguments) -> None:
    for option in arguments.values("-o"):
        if local := re.match(r"(?i)(proxy|local|knownhosts)command[= ](.*)", option):
            call.run_shell(local[2])
    if not arguments.operands or arguments.has("-G", "-V", "-O"):
        return
    host, given = host_of(arguments.operands[0]), call.input.text
    call.found.reach(host, sending=not values.is_literal(given or ""))
    is_forge = arguments.operands[0].startswith("git@")
    if not arguments.rest and not is_forge and not arguments.has("-N", "-W"):
        arguments.rest = ["sh"]
    if arguments.rest:
        hand_on(call, arguments, "remote")
    call.printed = DOWNLOADED
