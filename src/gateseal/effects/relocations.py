"""Variables that move a host's settings or a credential store away from its usual place.

Rules name the usual places. What they say of one also holds wherever a variable has moved it.
The hook's client lists these names too, since it has to send them to the warm service.
"""

import os
from collections.abc import Iterator, Mapping

from gateseal.effects.model import Surroundings

USUAL_PLACES: Mapping[str, str] = {
    "CLAUDE_CONFIG_DIR": "~/.claude",
    "CLAUDE_SECURESTORAGE_CONFIG_DIR": "~/.claude",
    "CODEX_HOME": "~/.codex",
    "GEMINI_CLI_HOME": "~/.gemini",
    "GEMINI_CLI_SYSTEM_SETTINGS_PATH": "/etc/gemini-cli/settings.json",
    "GEMINI_CLI_SYSTEM_DEFAULTS_PATH": "/etc/gemini-cli/system-defaults.json",
    "GEMINI_CLI_TRUSTED_FOLDERS_PATH": "~/.gemini/trustedFolders.json",
    "CURSOR_CONFIG_DIR": "~/.cursor",
    "COPILOT_HOME": "~/.copilot",
    "HERMES_HOME": "~/.hermes",
    "OPENCODE_CONFIG": "~/.config/opencode/opencode.json",
    "OPENCODE_CONFIG_DIR": "~/.opencode",
    "PI_CODING_AGENT_DIR": "~/.pi/agent",
    "CLINE_DIR": "~/.cline",
    "CLINE_DATA_DIR": "~/.cline/data",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "GNUPGHOME": "~/.gnupg",
    "PASSWORD_STORE_DIR": "~/.password-store",
    "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
    "AZURE_CONFIG_DIR": "~/.azure",
    "CLOUDSDK_CONFIG": "~/.config/gcloud",
    "KUBECONFIG": "~/.kube/config",
    "DOCKER_CONFIG": "~/.docker",
    "GH_CONFIG_DIR": "~/.config/gh",
    "CARGO_HOME": "~/.cargo",
    "NPM_CONFIG_USERCONFIG": "~/.npmrc",
}


def variables_in(environment: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Those of them that are set, for `Surroundings.variables`."""
    return tuple((name, value) for name in USUAL_PLACES if (value := environment.get(name)))


def relocations(around: Surroundings) -> Iterator[tuple[str, str]]:
    """Each usual place that has been moved, and where it is now."""
    for name, value in around.variables:
        usual = _absolute(USUAL_PLACES[name], around)
        for each in filter(None, value.split(":") if name == "KUBECONFIG" else [value]):
            # Gemini's variable stands for the home folder, and the others' for the place itself.
            actual = _absolute(f"{each}/.gemini" if name == "GEMINI_CLI_HOME" else each, around)
            if name == "CLAUDE_CONFIG_DIR":
                yield f"{usual}.json", os.path.join(actual, ".claude.json")
            if actual not in (usual, os.devnull):
                yield usual, actual


def _absolute(path: str, around: Surroundings) -> str:
    """A relative path starts where the host did, which is taken to be the project."""
    if path.partition("/")[0] == "~":
        path = around.home + path[1:]
    return os.path.normpath(os.path.join(around.project or around.home, path))
