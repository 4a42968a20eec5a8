"""What the usual library calls of Python, JavaScript, Perl, Ruby and PHP do with their values."""

import re
from collections.abc import Callable
from functools import cached_property

from gateseal.effects import sql, values, verbs
from gateseal.effects.findings import host_of
from gateseal.effects.programs.call import MOST_WRAPPERS, Call
from gateseal.effects.programs.network import destruction_by_request
from gateseal.effects.programs.wrappers import run
from gateseal.effects.values import ANYTHING, DOWNLOADED, FILE_TEXT, FOLDERS, NAME, STAR, word_set
from gateseal.patterns import lazy_pattern

Value = str | list[str]
"""A list is a list in the code, or else the values that a loop goes through."""

JOBS = {
    name: job
    for job, names in {
        "open": "open openSync fopen sysopen",
        "read": """read_text read_bytes readFile readFileSync createReadStream readTextFile
            readTextFileSync file_get_contents readfile File.read IO.read File.readlines
            File.binread File.foreach IO.readlines load_dotenv dotenv_values read_csv read_file
            slurp Bun.file readLines FileIO""",
        "write": """write_text write_bytes writeFile writeFileSync appendFile appendFileSync
            createWriteStream writeTextFile file_put_contents File.write IO.write Bun.write touch
            mkdir makedirs mkdirSync mkdir_p chmod chmodSync chown os.truncate truncateSync
            to_csv""",
        "delete": "os.remove unlink unlinkSync rmdir File.delete FileUtils.rm rm_f Deno.remove",
        "delete-tree": """rmtree rmSync rmdirSync fs.rm promises.rm rm_rf rm_r remove_tree
            removeSync rimraf""",
        "copy": """shutil.copy copy2 copyfile copytree copyFile copyFileSync cpSync FileUtils.cp
            cp_r os.symlink symlinkSync""",
        "move": "shutil.move os.rename os.replace renameSync fs.rename File.rename FileUtils.mv",
        "run": """system popen Popen subprocess.run subprocess.call check_call check_output
            getoutput getstatusoutput execSync execFile execFileSync spawn spawnSync execvp execv
            shell_exec passthru child_process.exec cp.exec os.execute""",
        "evaluate": "exec eval",
        "join": "Path PurePath path.join path.resolve File.join joinpath",
        "same": """expanduser expand_path expandvars abspath realpath normpath resolve absolute str
            sorted list as_posix""",
        "home": "Path.home homedir Dir.home",
        "here": "getcwd cwd Dir.pwd",
        "temporary": "mkdtemp mkdtempSync mktmpdir TemporaryDirectory NamedTemporaryFile mktemp",
        "temporary-folder": "gettempdir tmpdir",
        "glob": "glob iglob rglob globSync iterdir listdir readdirSync",
        "variable": "getenv environ.get ENV.fetch",
        "fetch": "urlopen urlretrieve fetch requests.get httpx.get https.get http.get",
        "send": "requests.post requests.put httpx.post httpx.put axios.post requests.request",
        "query": "execute executescript query raw exec_driver_sql unsafe $executeRawUnsafe",
        "chdir": "chdir",
    }.items()
    for name in names.split()
}
_METHODS_OF_PATHS = word_set(
    "open read_text read_bytes write_text write_bytes touch mkdir chmod unlink rmdir"
)
_OPENS_NOTHING = word_set(
    """print log puts write replace append add push exists existsSync isfile isdir
    stat statSync startswith endswith startsWith endsWith includes count find index
    basename dirname sub len getsize"""
)
_ONLY_MAKE_PATHS = word_set("join same home here temporary temporary-folder glob variable")
TELLING_WORDS = word_set("` gateseal /. '. \". run call env ENV elete estroy").union(
    (name.rpartition(".")[2] for name, job in JOBS.items() if job not in _ONLY_MAKE_PATHS),
    verbs.DESTROYING,
)
"""Code that has none of these does nothing that is followed."""
_PRINTS = word_set("print log puts pprint dump dumps stringify echo error write info")
_USES_A_SERVICE = lazy_pattern(
    r"(?i)client|connect|boto|sdk|^db$|prisma|^objects$|redis|mongo|supabase|firebase|stripe|api_?key"
    r"|https?://|^env(iron)?$|^session$|^engine$|kubernetes|algolia"
)
# A server or a test only defines what it would do. Whether that runs is up to its callers.
_DEFINES_HANDLERS = word_set(
    "listen createServer Flask FastAPI APIRouter Router unittest pytest describe add_subparsers"
)
_IN_MEMORY = word_set(
    """duplicates rows cols columns column row sheet child attribute listener item property event
    all_listeners prefix suffix node edge handler whitespace comments unused na level"""
)
_WRITING_MODE = lazy_pattern(r"[rbt]*[wax+][bt+]*|\+?>>?")
TEMPORARY_NAME = "tmp.XXXXXX"


class Library:
    """The calls of one piece of code. `follow` takes the code that it hands to `eval`."""

    def __init__(
        self, call: Call, tokens: list[str], language: str, follow: Callable[[Call, str], None]
    ) -> None:
        # The code may change its folder, which must not move the interpreter's own run.
        self.call, self._caller = call.child(call.argv), call
        self.tokens, self.language, self._follow = tokens, language, follow
        self.collections: set[str] = set()
        """Variables that hold the language's own maps and sets."""

    def flag(self, risk: str, note: str) -> None:
        if self.call.found.scripts_running:
            self.call.found.risk(risk, note)  # so that it keeps its line
        else:
            self._caller.flag(risk, note)

    def environment(self, name: str) -> str:
        call = self.call
        return (
            call.home if name == "HOME" else call.environment.get(name, call.found.variable(name))
        )

    @cached_property
    def _acts_on_a_service(self) -> bool:
        names = set(self.tokens)
        if self.call.found.scripts_running and not names.isdisjoint(
            {*_DEFINES_HANDLERS, "sqlite3"}
        ):
            return False
        return not any(":memory:" in token for token in names)

    @cached_property
    def _has_a_client(self) -> bool:
        return any(_USES_A_SERVICE.search(token[:200]) for token in set(self.tokens))

    def _request(self, address: str, method: str, given: list[Value]) -> None:
        texts = flat(given)
        named = {text.upper() for text in texts if len(text) < 7} & {"DELETE", "POST", "PUT"}
        method = min(named, default=method if method in ("post", "put", "delete") else "GET")
        self.call.found.budget.spend_on_search(body := "&".join(texts[1:]))
        if self._acts_on_a_service and (risk := destruction_by_request(address, method, body)):
            self.flag(*risk)

    def unlisted(self, name: str, given: list[Value]) -> None:
        """A library's method that is named for destroying, in code that talks to a service."""
        owner, dot, method = name.rpartition(".")
        first, words = each_of(given[0])[0] if given else "", verbs.words_in(method)
        if first.startswith(("http://", "https://")):
            self._request(first, method, given)
        elif (
            not (dot and words and words[0] in verbs.DESTROYING - {"remove", "rm"})
            or owner in self.collections
            or not _IN_MEMORY.isdisjoint(words)
            or first.startswith("/")
        ):
            return
        elif self._acts_on_a_service and self._has_a_client:
            self.flag("destructive", f"the code calls {method}")

    def invoke(self, name: str, receiver: Value | None, given: list[Value]) -> Value:
        call, job, method = self.call, job_of(name), name.rpartition(".")[2]
        on_a_path = receiver is not None and receiver != ANYTHING
        if (
            method in _METHODS_OF_PATHS
            and (on_a_path or method.endswith(("_text", "_bytes")) or not given)
        ) or (on_a_path and (job in ("same", "glob") or method == "joinpath")):
            given = [receiver or ANYTHING, *given]
        elif method == "split" and isinstance(receiver, str):
            return receiver.split()
        first = given[0] if given else ANYTHING
        if name in ("run", "call") and "subprocess" in self.tokens[:200]:
            job = "run"  # from subprocess import run
        origin = values.blurred(*flat([receiver or "", *given]))
        if method in _PRINTS:
            call.found.show(origin)
        elif job in ("fetch", "send") and values.SECRET in origin:
            call.found.is_exposed = True
        if job in ("fetch", "send"):
            self._request(
                next((each for each in flat(given) if "://" in each), ANYTHING), method, given
            )
        match job:
            case "open":
                return self._open(given)
            case "read" if method == "load_dotenv":
                call.load(each_of(first)[0] if given else ".env")
            case "read":
                return self._files("read", first)
            case "write" | "delete" | "delete-tree":
                self._files(job, first)
            case "copy" | "move":
                self._files("read", first, recursive=True)
                self._files("write", given[1] if given[1:] else ANYTHING)
                if job == "move" and not values.has_hole("".join(each_of(first))):
                    self._files("delete-tree", first)
            case "run" if given:
                self._run(given)
            case "evaluate" if receiver is None:
                call.found.budget.spend(len(self.tokens) // 32)
                self._evaluate(first, given)
            case "join":
                return joined(given or ["."], "/")
            case "same":
                return first
            case "home":
                return call.home
            case "here":
                return call.cwd
            case "temporary":
                return f"{values.temporary_folder(call.found.surroundings)}/{TEMPORARY_NAME}"
            case "temporary-folder":
                return values.temporary_folder(call.found.surroundings)
            case "glob":
                parts = [*given[:1], *([FOLDERS] * (method == "rglob")), *given[1:2]]
                parts = [part for part in parts if isinstance(part, str)]
                parts += [] if "glob" in method else [NAME]
                return values.globbing("".join(each_of(joined(parts, "/"))).replace("**", FOLDERS))
            case "variable":
                return self.environment(each_of(first)[0])
            case "fetch" | "send":
                call.found.reach(
                    host_of(each_of(first)[0]), sending=FILE_TEXT in origin and len(given) > 1
                )
                return DOWNLOADED
            case "query" | "evaluate":
                call.found.budget.spend_on_search(each_of(first)[0])
                words = sql.destruction_in(each_of(first)[0])
                if words and self._acts_on_a_service:
                    self.flag("database", f"the query has {words}")
            case "chdir":
                call.cwd = call.path(each_of(first)[0])
            case None if name and method not in _OPENS_NOTHING:
                self.unlisted(name, given)
                # A library that is not listed, handed `~/.aws/credentials`, surely opens it.
                for text in each_of(first):
                    if text.startswith(("~/.", call.home + "/.", ".env")) and " " not in text:
                        self._files("read", text)
        return origin

    def _open(self, given: list[Value]) -> str:
        texts = [each for each in given if isinstance(each, str)]
        if self.language == "perl" and texts[1:] and texts[0] == ANYTHING:
            # Perl: a handle, then the mode and the path, together or apart.
            spec = "".join(texts[1:3]).strip()
            return self._files("write" if spec[:1] in "+>" else "read", spec.lstrip("+<> "))
        writes = any(_WRITING_MODE.fullmatch(mode) for mode in texts[1:2] + texts[-1:])
        return self._files(
            "write" if writes and given[1:] else "read", given[0] if given else ANYTHING
        )

    def _files(self, job: str, paths: Value, *, recursive: bool = False) -> str:
        call = self.call
        for path in each_of(paths):
            path = re.sub(r"^(~|\$HOME)(?=/|$)", lambda _: call.home, path)
            if "://" in path:
                return DOWNLOADED
            if job == "read":
                call.read(path, recursive=recursive)
                # What code does with a file's text is not followed closely enough to excuse it.
                call.found.is_exposed |= values.SECRET in call.seen[-1]
            elif job != "write":
                call.delete(path, recursive=job == "delete-tree")
            elif values.has_hole(path):
                # A script that writes where it has computed is a program like any other.
                call.found.guess("write", call.path(path))
            else:
                call.write(path)
        return FILE_TEXT

    def _run(self, given: list[Value]) -> None:
        first = given[0]
        lists = [
            each for each in given[1:2] if isinstance(each, list) and self.language == "javascript"
        ]
        if isinstance(first, list):
            run(self.call, first)
        elif lists and " " not in first:
            run(self.call, [first, *lists[0]])
        elif self.language == "perl" and given[1:]:
            run(self.call, flat(given))
        else:
            self.call.run_shell(first)

    def _evaluate(self, code: Value, given: list[Value]) -> None:
        text = "".join(each_of(code))
        if DOWNLOADED in text:
            self.flag("download.run", "the code comes from the network")
        elif self.language != "python" and self.tokens.count("exec") and not values.has_hole(text):
            self._run(given)
        elif text.strip() == ANYTHING and self.call.input.text == DOWNLOADED:
            self.flag("download.run", "the code comes from the network")
        elif text.strip() == ANYTHING:
            self.flag("unknown", "the code builds more code, and runs it")
        elif self.call.depth >= MOST_WRAPPERS:
            raise values.Unknowable("its code is nested too deeply")
        else:
            self._follow(self.call, text)


def job_of(name: str) -> str | None:
    return JOBS.get(name) or JOBS.get(name.rpartition(".")[2])


def each_of(value: Value) -> list[str]:
    return [value] if isinstance(value, str) else value or [ANYTHING]


def flat(given: list[Value]) -> list[str]:
    return [text for value in given for text in each_of(value)]


def joined(parts: list[Value], separator: str) -> Value:
    """Every way to join the parts."""
    results = each_of(parts[0]) if parts else [STAR]
    for part in parts[1:]:
        lefts, rights = (sum(map(len, side)) + len(side) for side in (results, each_of(part)))
        values.check_length(lefts * len(each_of(part)) + rights * len(results))
        results = [
            right if separator and right.startswith("/") else left + separator + right
            for left in results
            for right in each_of(part)
        ]
    return results[0] if len(results) == 1 else results
