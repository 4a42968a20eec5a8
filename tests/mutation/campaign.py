"""A pytest plugin that tries each mutant against the tests that reach it, likeliest first."""

import gc
import hashlib
import importlib
import inspect
import json
import shutil
import time
from collections import defaultdict
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol
from hypothesis import Phase, settings

from gateseal.cli.app import COMMANDS, load_command
from mutation.forks import Hung, in_fork
from mutation.mutants import find_live, functions_in, mutants_of
from mutation.tracing import Tracer
from mutation.warm_up import warm_hypothesis
from support.forks import Forker

# Far more than any test that is used takes, so that a busy machine kills no mutant.
PATIENCE_SECONDS, SLOWEST_TEST_SECONDS = 60, 12


class Campaign:
    def __init__(self, package, traced, chosen, memory_file, retrace):
        self.functions = [each for path in traced for each in functions_in(path, package)]
        self.mutants = [
            mutant
            for function in self.functions
            if chosen(function.name)
            for mutant in mutants_of(function)
        ]
        self.survivors = None
        self._memory_file = memory_file
        kept = json.loads(memory_file.read_text()) if memory_file.exists() else {}
        self._traces = {} if retrace else kept.get("traces", {})
        self._trials = kept.get("trials", {})
        self._killers, self._sound = defaultdict(list), {}
        for path in traced:
            name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
            importlib.import_module(name.removesuffix(".__init__"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self):
        # Shrinking a failure would take far longer than finding it.
        phases = [Phase.explicit, Phase.generate]
        settings.register_profile("mutating", settings.get_profile("seeded"), phases=phases)
        settings.load_profile("mutating")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        if session.testsfailed:
            return None
        self._warm_up, *tests = session.items
        self._tests = {identify(test): test for test in tests if not is_repeat(test)}
        # With a next item named, fixtures that last for the session are not torn down.
        runtestprotocol(self._warm_up, log=False, nextitem=tests[0])
        self._scratch = session.config._tmp_path_factory.getbasetemp()
        self._lasting = set(self._scratch.iterdir())
        for command in COMMANDS:
            load_command(command)
        warm_hypothesis()
        find_live(self.functions)
        gc.freeze()
        try:
            self._trace_new_tests()
            self.survivors = [mutant for mutant in self.mutants if self._survives(mutant)]
        finally:
            self._save()
        return True

    def _trace_new_tests(self):
        tracer = Tracer(self.functions)
        new = [name for name in self._tests if name not in self._traces]
        print(f"Tracing {len(new)} new or changed tests.", flush=True)
        for name in new:
            started = time.monotonic()
            passed = self._passes(name, tracer.start, SLOWEST_TEST_SECONDS)
            seconds, reached = time.monotonic() - started, tracer.take()
            if not passed:
                print(f"Not used, as it fails in a fork or is slow: {name}", flush=True)
            self._traces[name] = {
                "seconds": seconds,
                "reached": reached if passed else {},
                "traced": time.time(),
            }
        self._save()

    def _survives(self, mutant):
        function = mutant.function
        key = f"{function.name} {function.digest} {mutant.change}"
        trial = self._trials.get(key, {"killer": None, "tried": 0})
        # The test that killed it last time has to do so again. A survivor meets only newer tests.
        killer = trial["killer"] in self._tests and self._first_to_fail(mutant, [trial["killer"]])
        since = 0 if trial["killer"] else trial["tried"]
        killer = killer or self._first_to_fail(mutant, self._candidates(mutant, since))
        self._trials[key] = {"killer": killer, "tried": time.time()}
        if killer:
            self._killers[function.name].append(killer)
        else:
            print(f"alive  {function.name}:{mutant.old.lineno}  {mutant.change}", flush=True)
        return killer is None

    def _first_to_fail(self, mutant, waiting):
        while waiting:
            with suppress(Hung), closing(self._run(waiting[:], mutant.apply)) as results:
                while waiting and next(results):
                    del waiting[0]
            if waiting and self._passes_unmutated(suspect := waiting.pop(0)):
                return suspect
        return None

    def _passes_unmutated(self, name):
        if name not in self._sound:
            self._sound[name] = self._passes(name, lambda: None, PATIENCE_SECONDS)
        return self._sound[name]

    def _passes(self, name, prepare, patience):
        with suppress(Hung):
            return list(self._run([name], prepare, patience)) == [True]
        return False

    def _candidates(self, mutant, since):
        """Those that killed its neighbours, then the quickest, taken in turn from each file."""
        reaching = {
            name: trace["seconds"]
            for name in self._tests
            if (trace := self._traces[name])["traced"] > since and reaches(trace, mutant)
            if self._sound.get(name, True)
        }
        spent, ranks = defaultdict(float), {}
        for name in sorted(reaching, key=reaching.get):
            test = self._tests[name]
            spent[test.path] += reaching[name]
            spent[test.function] += reaching[name]
            # A test file named after the module is likely to have been written for it.
            akin = Path(mutant.function.path).stem[:5] in test.path.name
            ranks[name] = (spent[test.path] + 5 * spent[test.function]) / (10 if akin else 1)
        killers = [name for name in reversed(self._killers[mutant.function.name]) if name in ranks]
        ordered = sorted(ranks, key=ranks.get)
        return list(dict.fromkeys([*self._rare(mutant, ordered), *killers, *ordered]))

    def _rare(self, mutant, names):
        """The few tests that take a nearby branch which the others do not, such as a refusal."""
        function, takers = mutant.function, defaultdict(list)
        for name in names:
            for offset in self._traces[name]["reached"].get(function.name, ("", ()))[1]:
                takers[offset].append(name)
        rare = [offset for offset in takers if len(takers[offset]) <= len(names) / 5]
        rare.sort(key=lambda offset: abs(function.first_line + offset - mutant.lines[-1] - 1))
        return [name for offset in rare[:2] for name in takers[offset][:2]]

    def _run(self, names, prepare, patience=PATIENCE_SECONDS):
        """Yield whether each test passes."""

        def work():
            prepare()
            Forker.current = Forker.copy_of_this_process()
            for name in names:
                reports = runtestprotocol(self._tests[name], log=False, nextitem=self._warm_up)
                yield not any(report.failed for report in reports)

        try:
            yield from in_fork(work, patience)
        finally:
            for folder in set(self._scratch.iterdir()) - self._lasting:
                shutil.rmtree(folder, ignore_errors=True)

    def _save(self):
        self._memory_file.parent.mkdir(parents=True, exist_ok=True)
        self._memory_file.write_text(json.dumps({"traces": self._traces, "trials": self._trials}))


def is_repeat(test):
    """The same test on the other store would kill the same mutants, more slowly."""
    return parameters(test).get("either_store") == "postgres"


def parameters(test):
    return test.callspec.params if hasattr(test, "callspec") else {}


def identify(test):
    """A changed test counts as a new one."""
    plain = [value for value in parameters(test).values() if " at 0x" not in repr(value)]
    text = ascii([test.nodeid, source_of(test.function), plain])
    return f"{test.nodeid[:200]} {hashlib.sha256(text.encode()).hexdigest()[:8]}"


source_of = cache(inspect.getsource)


def reaches(trace, mutant):
    function = mutant.function
    digest, offsets = trace["reached"].get(function.name, (function.digest, ()))
    if digest != function.digest:  # its lines have moved since the trace
        return True
    return any(function.first_line + offset in mutant.lines for offset in offsets)
