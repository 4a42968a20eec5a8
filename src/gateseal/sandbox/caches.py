"""Package managers' caches. The engine writes to a layer of its project's own, never the user's.

A cache holds code that is later run unchecked, in any project, so it cannot simply be writable.
"""

import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gateseal import locks
from gateseal.sandbox.boundary import Boundary, real
from gateseal.sandbox.git_settings import bytes_in
from gateseal.text import sha256


class _Cache(NamedTuple):
    programs: str
    """If the folder is missing, it is provided when one of these is installed."""
    places: str
    """The first of these whose variable is set."""
    written: str = "*"
    """The entries that start afresh where no layer can be laid over them. The rest is shown."""


_SHARED = (
    "pip* uv pypoetry pdm hatch virtualenv pre-commit yarn pnpm node node-gyp deno go go-build "
    "golangci-lint composer ccache sccache zig coursier"
)
_CACHES = (
    _Cache("sh", "$XDG_CACHE_HOME ~/.cache", _SHARED),
    _Cache("node", "$npm_config_cache $NPM_CONFIG_CACHE ~/.npm"),
    _Cache("pnpm corepack", "$PNPM_HOME $XDG_DATA_HOME/pnpm ~/.local/share/pnpm", "store .tools"),
    _Cache("yarn corepack", "$YARN_GLOBAL_FOLDER ~/.yarn", "berry"),
    _Cache("bun", "$BUN_INSTALL_CACHE_DIR $BUN_INSTALL/install/cache ~/.bun/install/cache"),
    _Cache("uv", "$XDG_DATA_HOME/uv ~/.local/share/uv", "credentials"),
    _Cache("cargo", "$CARGO_HOME ~/.cargo", "registry git .package-cache* .global-cache*"),
    _Cache("go", "$GOPATH/pkg ~/go/pkg"),
    _Cache("java", "~/.m2", "repository wrapper"),
    _Cache("java", "$GRADLE_USER_HOME ~/.gradle", "caches daemon native wrapper workers .tmp"),
    _Cache("sbt", "~/.ivy2", "cache .sbt*"),
    _Cache("dotnet", "$NUGET_PACKAGES ~/.nuget/packages"),
    _Cache("bundle", "$BUNDLE_USER_CACHE ~/.bundle/cache"),
    _Cache("dart", "$PUB_CACHE ~/.pub-cache", "hosted* git _temp"),
    _Cache("pip pip3", "$PIP_CACHE_DIR"),
    _Cache("uv", "$UV_CACHE_DIR"),
    _Cache("yarn", "$YARN_CACHE_FOLDER"),
    _Cache("go", "$GOCACHE"),
    _Cache("go", "$GOMODCACHE"),
    _Cache("deno", "$DENO_DIR"),
)

EMPTY_SETTINGS = {".npmrc": b"", ".m2/settings.xml": b"<settings/>\n"}
"""Hidden files in the home folder that Yarn and Maven will not start without reading."""


def plan_caches(
    boundary: Boundary, user_home: Path, environment: Mapping[str, str]
) -> dict[Path, list[str]]:
    """Each cache, with patterns for the entries that its package manager writes."""
    planned = {}
    for cache in _CACHES:
        folder = _place(cache, user_home, environment)
        if folder is None or real(user_home).is_relative_to(folder):
            continue
        if boundary.access(folder) != "read":
            continue
        if not os.path.isdir(folder):
            nearest = next(filter(os.path.lexists, (folder, *folder.parents)))
            search = environment.get("PATH")
            is_used = any(shutil.which(name, path=search) for name in cache.programs.split())
            if not (is_used and nearest.is_dir() and os.access(nearest, os.W_OK)):
                continue
        boundary.table[folder], boundary.to_create[folder] = "cache", None
        planned[folder] = cache.written.split()
    return planned


def pnpm_variables(project: Path) -> dict[str, str]:
    """pnpm would choose a store on the project's mount, and then refuse what another installed."""
    installed = (bytes_in(project / "node_modules/.modules.yaml") or b"").decode(errors="replace")
    found = re.search(r'storeDir"?: "?(/[^"\n\0]{1,1000})/v\d+', installed)
    names = ("pnpm_config_store_dir", "npm_config_store_dir")
    return dict.fromkeys(names, found[1]) if found else {}


@contextmanager
def layers_for(boundary: Boundary) -> Iterator[Path]:
    """A folder that lasts from one cycle to the next. Runs at the same time get one each."""
    for number in itertools.count():
        folder = boundary.layers / f"{sha256(bytes(boundary.project))[:16]}-{number}"
        for each in (folder.parent, folder):
            each.mkdir(mode=0o700, exist_ok=True)
        if lock := locks.claim(folder / "lock", patience=0):
            with lock:
                yield folder
            return


def clear_the_way(layer: Path, mount: Path) -> None:
    """Remove what an earlier run left where a mount is to go. A link would lead it astray."""
    for name in mount.parts:
        layer /= name
        if layer.is_symlink() or not layer.is_dir():
            layer.unlink(missing_ok=True)
            return
        layer.chmod(0o755)
    shutil.rmtree(layer, ignore_errors=True)


def _place(cache: _Cache, user_home: Path, environment: Mapping[str, str]) -> Path | None:
    for place in cache.places.split():
        first, _, rest = place.partition("/")
        # GOPATH is a list, of which only the first is written to.
        root = str(user_home) if first == "~" else environment.get(first[1:], "").split(":")[0]
        if os.path.isabs(root):
            return real(Path(root, rest))
    return None
