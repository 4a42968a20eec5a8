"""agent-capsule's export bundle: a folder of JSON files, one to a chain."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from gateseal.errors import InputError, VerificationError
from gateseal.evidence.formats.capsules import LONGEST_CAPSULE, Capsule, Collection
from gateseal.evidence.formats.common import open_regular
from gateseal.evidence.formats.json_stream import JsonStream
from gateseal.evidence.requirements import Requirements
from gateseal.files import MB, read_text
from gateseal.ledger.chain import Verification
from gateseal.strictjson import parse_json, read_as

FORMAT = "agent-capsule-bundle"
INDEX_FILE, META_FILE = "index.json", "meta.json"

_LONGEST_INDEX = 32 * MB


class _Claims(Struct, frozen=True):
    """What a summary says of a chain, and what a viewer of the bundle will show."""

    id: str = ""
    length: int | None = None
    head_hash: str | None = None
    genesis_hash: str | None = None


class _Index(Struct, frozen=True):
    chains: list[_Claims]
    chain_count: int | None = None
    capsule_count: int | None = None
    meta: _Claims | None = None


class _ChainFile:
    """Yields its capsules, and fails at their end if a summary tells another story."""

    def __init__(self, path: Path, listed: _Claims | None) -> None:
        self._path = path
        self._listed = listed or _Claims()

    def __iter__(self) -> Iterator[Capsule]:
        own, length, genesis, head = {}, 0, None, None
        with open_regular(self._path) as file:
            stream = JsonStream(file, LONGEST_CAPSULE)
            for member in stream.members():
                if member == "capsules":
                    for value in stream.items():
                        capsule = read_as(value, Capsule, "a capsule")
                        length, genesis, head = length + 1, genesis or capsule.hash, capsule.hash
                        yield capsule
                elif member in _Claims.__struct_fields__:
                    own[member] = stream.value()
                else:
                    stream.value()
        found = {"length": length, "genesis_hash": genesis, "head_hash": head}
        for claims in (read_as(own, _Claims, "a chain's summary"), self._listed):
            for member, value in found.items():
                if getattr(claims, member) not in (None, value):
                    raise VerificationError(f"the chain does not have the `{member}` it claims")


def verify_bundle(path: Path, required: Requirements) -> Verification:
    """`path` is the folder, or one chain's file, which is held to the meta-chain beside it."""
    collection = Collection(FORMAT, required)
    folder = path if path.is_dir() else path.parent
    whole = path.is_dir() or path.name in (INDEX_FILE, META_FILE)
    index = _read_index(folder / INDEX_FILE, collection) if whole else _Index([])
    if index.meta or (folder / META_FILE).exists():
        collection.walk_meta(_ChainFile(folder / META_FILE, index.meta))
    if whole:
        _walk_folder(folder, index, collection)
    else:
        collection.walk_chain(path.stem, _ChainFile(path, None))
    return collection.conclude(lambda _: whole, whole=whole)


def _read_index(path: Path, collection: Collection) -> _Index:
    try:
        open_regular(path).close()
        return read_as(parse_json(read_text(path, "the index", _LONGEST_INDEX)), _Index, "an index")
    except (VerificationError, InputError) as error:
        collection.fail(INDEX_FILE, None, str(error))
        return _Index([])


def _walk_folder(folder: Path, index: _Index, collection: Collection) -> None:
    # Names come from the folder, never from the index, whose ids could lead out of it.
    files = {
        file.stem: file
        for file in sorted(folder.glob("[!.]*.json"))
        if file.name not in (INDEX_FILE, META_FILE)
    }
    listed = {claims.id: claims for claims in index.chains}
    for name, file in files.items():
        collection.walk_chain(name, _ChainFile(file, listed.get(name)))
    for name in listed:
        if name not in files:
            collection.fail(name, None, "the index lists it, but its file is not here")
    result = collection.result
    if not result.problems and (
        not len(index.chains) == len(listed) == result.chains
        or index.chain_count not in (None, result.chains)
        or index.capsule_count not in (None, result.records)
    ):
        collection.fail(INDEX_FILE, None, "it does not count the chains and capsules that are here")
