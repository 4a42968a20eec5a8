"""From a policy to the addresses that it names, and to the sandbox's variables."""

import re
import ssl
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from gateseal.addresses import is_loopback
from gateseal.effects.model import ENGINE
from gateseal.home import ISOLATED_FOLDER
from gateseal.hosts.base import Endpoint
from gateseal.ledger.masking import is_secret_variable
from gateseal.policy.settings import Settings
from gateseal.sandbox.boundary import CannotIsolate
from gateseal.sandbox.network.credentials import Credential
from gateseal.sandbox.network.outbound import Company
from gateseal.sandbox.network.protocols import OWN_NAMES, Origin, Place, Refusal, split_url

PROXY_PORT = 61080
"""On the sandbox's own loopback, above the ports that Linux gives out. `node.cjs` has it too."""
AUTHORITIES_FILE, NODE_FILE = "authorities.pem", "node.cjs"

_AUTHORITY_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "DENO_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"),
    "CODEX_CA_CERTIFICATE",
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----")


class Named(NamedTuple):
    """A server that the policy or the engine gives the address of."""

    place: Place
    by: str
    scheme: str | None = None
    """Given if a credential is for it, so that each request is read."""


class NetworkPlan:
    def __init__(
        self, settings: Settings, endpoints: Sequence[Endpoint], environment: Mapping[str, str]
    ) -> None:
        """Raises `CannotIsolate`."""
        self.settings, self._environment = settings.isolate, environment
        self.is_judged = self.settings.network == "policy"
        self.credentials: list[Credential] = []
        self.named: list[Named] = []
        self._engines_keys = {name for endpoint in endpoints for name in endpoint.keys}
        self._for_git: dict[Origin, Credential] = {}
        if not self.is_judged:
            if settings.credentials:
                raise CannotIsolate(
                    'A [credentials] entry needs the proxy. Set isolate.network = "policy".'
                )
            return
        self.company = Company(environment)
        for name, entry in settings.credentials.items():
            urls = [entry.url] if isinstance(entry.url, str) else entry.url
            addresses = [_address(url, f"credentials.{name}.url") for url in urls]
            # 127.0.0.256 looks like loopback, but would be looked up as a name.
            if any(at.scheme == "http" and not is_loopback(at.place.host) for at, _ in addresses):
                raise CannotIsolate(
                    f"credentials.{name}.url may start with http:// only for loopback. Correct it."
                )
            self._name(addresses, f"credentials.{name}", is_read=True)
            if credential := self._hold(entry.variable, addresses):
                self._for_git = {origin: credential for origin, _ in addresses} | self._for_git
        for endpoint in endpoints:
            addresses = [(_address(endpoint.url, "The engine's base URL")[0], "/")]
            keys = [name for name in endpoint.keys if not self._is_passed(name)]
            held = [self._hold(key, addresses) for key in keys]
            self._name(addresses, ENGINE, is_read=any(held))
        ports = self.settings.ports_in
        self.named += (Named(Place("localhost", port), "isolate.ports_in") for port in ports)
        # Shown outside, it would lend the credentials to every user of this machine.
        if PROXY_PORT in (*self.brought_in, *self.settings.ports_out):
            raise CannotIsolate(f"Port {PROXY_PORT} is the proxy's own. Use another.")
        if clash := self.brought_in.intersection(self.settings.ports_out):
            raise CannotIsolate(f"Port {min(clash)} cannot lead both in and out. Use another.")

    def find(self, place: Place) -> Named | None:
        found = [each for each in self.named if each.place.is_same(place)]
        return max(found, key=lambda each: each.scheme is not None, default=None)

    @property
    def brought_in(self) -> set[int]:
        """The ports of the sandbox's loopback that lead to the user's."""
        return {each.place.port for each in self.named if each.place.host in OWN_NAMES}

    @property
    def certified_hosts(self) -> list[str]:
        hosts = {each.place.host for each in self.named if each.scheme == "https"}
        return sorted(hosts if hosts.isdisjoint(OWN_NAMES) else hosts.union(OWN_NAMES))

    @property
    def authority_files(self) -> list[str]:
        """Those that the user's variables add to the system's."""
        return list(dict.fromkeys(filter(None, map(self._environment.get, _AUTHORITY_VARIABLES))))

    def trusted_authorities(self) -> Iterator[bytes]:
        """Only certificates are copied, since such a file may hold a key as well."""
        import certifi

        system = ssl.get_default_verify_paths().cafile or certifi.where()
        for file in dict.fromkeys((system, *self.authority_files)):
            with suppress(OSError):
                yield from _CERTIFICATE.findall(Path(file).read_bytes())

    def environment_inside(self, outside: Mapping[str, str], remotes: str = "") -> dict[str, str]:
        """`remotes` is the text of the project's git settings."""
        inside = {
            name: value for name, value in outside.items() if not self._stays_outside(name, value)
        }
        # Git does not start if one of a numbered pair is missing.
        inside |= {name: "" for name in outside.keys() - inside if name.startswith("GIT_CONFIG_")}
        if not self.is_judged:
            return inside
        inside |= {each.variable: each.stand_in for each in self.credentials}
        proxy = f"127.0.0.1:{PROXY_PORT}"
        proxies = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://{proxy}")
        proxies["no_proxy"] = ",".join((*OWN_NAMES, "0.0.0.0"))
        inside |= proxies | {name.upper(): value for name, value in proxies.items()}
        if self.certified_hosts:
            inside |= dict.fromkeys(_AUTHORITY_VARIABLES, str(ISOLATED_FOLDER / AUTHORITIES_FILE))
        added = {
            "NODE_OPTIONS": f"--require {ISOLATED_FOLDER / NODE_FILE}",
            "GIT_CONFIG_PARAMETERS": " ".join(f"'{each}'" for each in self._git_settings(remotes)),
        }
        for name, words in added.items():
            if words:
                inside[name] = f"{inside.get(name, '')} {words}".lstrip()
        return inside

    def _git_settings(self, remotes: str) -> Iterator[str]:
        """Git logs in with the stand-in, and takes an SSH remote for the same one over HTTP."""
        for origin, credential in self._for_git.items():
            host = origin.place.host
            login = f"echo username=x-access-token; echo password={credential.stand_in}"
            yield f"credential.{origin}.helper="  # which drops the user's own helpers
            yield f"credential.{origin}.helper=!f() {{ {login}; }}; f"
            in_use = re.findall(rf"ssh://[\w.@-]*?(?<=[@/]){re.escape(host)}(?::\d+)?/", remotes)
            in_use += re.findall(rf"(?<=[\s=])(?:[\w.-]+@)?{re.escape(host)}:", remotes)
            usual = (f"git@{host}:", f"ssh://git@{host}/", f"ssh://git@{host}:22/")
            for start in dict.fromkeys((*usual, *in_use)):
                yield f"url.{origin}/.insteadOf={start}"

    def _stays_outside(self, name: str, value: str) -> bool:
        if any(each.is_in(value) for each in self.credentials):
            return True
        # With no proxy to add its key, the engine has to have that.
        is_needed = name in self._engines_keys and not self.is_judged
        if not self.settings.hide_secrets or is_needed or self._is_passed(name):
            return False
        return is_secret_variable(name, value)

    def _is_passed(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.settings.variables)

    def _name(self, addresses: Iterable[tuple[Origin, str]], by: str, *, is_read: bool) -> None:
        for origin, _ in addresses:
            self.named.append(Named(origin.place, by, origin.scheme if is_read else None))

    def _hold(self, variable: str, addresses: list[tuple[Origin, str]]) -> Credential | None:
        if not (secret := self._environment.get(variable, "").strip()):
            return None
        if not (secret.isascii() and secret.isprintable()):
            raise CannotIsolate(f"{variable} holds what no HTTP header can. Check its value.")
        self.credentials.append(credential := Credential(variable, secret, tuple(addresses)))
        return credential


def _address(url: str, what: str) -> tuple[Origin, str]:
    try:
        return split_url(url)
    except Refusal:
        # It is not quoted, since it may hold a password.
        raise CannotIsolate(
            f"{what} is not an http or https address without a user name. Correct it."
        ) from None
