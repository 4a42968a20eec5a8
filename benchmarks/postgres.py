"""Decisions per second on PostgreSQL, beside a bare psycopg loop that commits one equal row.

    python benchmarks/postgres.py [--gates 1 4 16] [--seconds 2] [--rounds 3]

It starts a throwaway server with its default durability, and needs initdb and pg_ctl.
"""

import argparse
import itertools
import multiprocessing
import os
import statistics
import sys
import time
from pathlib import Path

import psycopg
from harness import report, scratch_user

from gateseal import Gate
from gateseal.action import Action
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.ledgers import verify_home
from gateseal.gate import Caller, Delivery, Gatekeeper, Result
from gateseal.home import Home
from gateseal.text import count_of

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import postgres

CALL = ("Bash", {"command": "git status --short"})
READ = ("Read", {"file_path": "README.md"})
AGENTS, CALLS_A_SECOND, HOURS_A_DAY = 1000, 0.1, 8
BARE_TABLE = """CREATE TABLE public.bare (
    ledger text, seq bigint, canonical text, hash text, signature text, detail text,
    PRIMARY KEY (ledger, seq))"""
STORED_BYTES = """SELECT
    (pg_total_relation_size('records') + pg_total_relation_size('details')) / count(*)
    FROM records"""


def decision(home, call):
    gate = Gate(home=home.path)
    return lambda: gate.enforce(*call, session="benchmark")


def hook_call(home):
    """As the warm service makes it: the gate's own state changes too, so the home is synced."""
    keeper, numbers = Gatekeeper(home), itertools.count()

    def call():
        number = str(next(numbers))
        action = Action(
            tool=CALL[0], input=CALL[1], cwd=str(Path.cwd()), session="benchmark", call_id=number
        )
        keeper.admit(action, Caller(delivery=Delivery(f"before {number}"), reports_back=True))
        keeper.finish_call(
            action, Result("succeeded"), Caller(delivery=Delivery(f"after {number}"))
        )

    return call


def bare_commit(home, url):
    connection, numbers = psycopg.connect(url, autocommit=True), itertools.count()
    record = home.store.record(home.store.size() - 1)
    row = (record.canonical, record.hash, record.signature, record.detail)
    insert = "INSERT INTO bare VALUES (%s, %s, %s, %s, %s, %s)"
    return lambda: connection.execute(insert, (home.ledger, next(numbers), *row))


def work(path, url, orders):
    os.setsid()  # as each of the server's processes does; Linux shares the CPU out by session
    home = Home(path)
    calls = {"Read": decision(home, READ), "Bash": decision(home, CALL)}
    for call in calls.values():
        call()
    calls |= {"bare": bare_commit(home, url), "hook": hook_call(home)}
    orders.send(None)
    for name, start, seconds in iter(orders.recv, None):
        time.sleep(max(0, start - time.time()))
        count = 0
        while time.time() < start + seconds:
            calls[name]()
            count += 1
        orders.send(count)


def rate(pipes, name, seconds):
    start = time.time() + 0.1
    for pipe in pipes:
        pipe.send((name, start, seconds))
    return sum(pipe.recv() for pipe in pipes) / seconds


def round_trips(home, call, count=512):
    call()
    before = home.store.link.round_trips
    for _ in range(count):
        call()
    return (home.store.link.round_trips - before) / count


def measure(database, homes, options):
    """Returns the hook calls per second of the last group of gates."""
    context, pipes, workers = multiprocessing.get_context("spawn"), [], []
    for home in homes:
        ours, theirs = context.Pipe()
        workers.append(context.Process(target=work, args=(home.path, database.url, theirs)))
        workers[-1].start()
        theirs.close()
        pipes.append(ours)
    try:
        for pipe in pipes:
            pipe.recv()
        for gates in options.gates:
            samples = {"Read": [], "Bash": [], "bare": [], "hook": []}
            for _, name in itertools.product(range(options.rounds), samples):
                samples[name].append(rate(pipes[:gates], name, options.seconds))
            read, bash, bare, hook = map(statistics.median, samples.values())
            print(
                f"{count_of(gates, 'gate')}, per second: {read:,.0f} Read decisions, "
                f"{bash:,.0f} Bash decisions, {bare:,.0f} bare commits, "
                f"{hook:,.0f} hook calls (each a decision and its outcome)"
            )
            for name, decisions in (("Read", read), ("Bash", bash)):
                claim = f"{name} decisions per bare commit, {count_of(gates, 'gate')}"
                report(claim, decisions / bare, at_least=1 / 3)
        return hook
    finally:
        for worker in workers:
            worker.terminate()
            worker.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gates", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if postgres.programs() is None:
        print("skipped PostgreSQL, whose initdb is not installed")
        return
    with scratch_user() as user, postgres.Server("/var/tmp") as server:
        database = server.new_database()
        homes = [Home(user / f"gate{number}").ensure() for number in range(max(options.gates))]
        for number, home in enumerate(homes):
            home.share(database.login(number))
        database.sql(BARE_TABLE)
        print(database.sql("SELECT version()")[0][0].partition(" on ")[0])

        first, keeper = homes[0], Gatekeeper(homes[0])
        action = Action(tool=CALL[0], input=CALL[1], cwd=str(Path.cwd()), session="benchmark")
        busy = round_trips(first, lambda: keeper.admit(action, Caller()), 2048)
        print(f"Bytes per decision, indexes included: {database.sql(STORED_BYTES)[0][0]:,}")
        idle = round_trips(first, lambda: (time.sleep(1.1), keeper.admit(action, Caller())), 2)
        print(f"Round trips per decision: {busy:.2f} in a run of them, {idle:.2f} after a pause")

        measured, [(size,)] = measure(database, homes, options), database.sql(STORED_BYTES)
        print(f"Bytes per record, outcomes included: {size:,}")
        needed = AGENTS * CALLS_A_SECOND
        print(
            f"An estimate for {AGENTS:,} agents, each making {CALLS_A_SECOND} calls a second: "
            f"{needed:,.0f} hook calls a second ({needed / measured:.0%} of what was measured), "
            f"and {2 * needed * HOURS_A_DAY * 3600 * size / 1e9:.1f} GB in {HOURS_A_DAY} hours"
        )
        if not all(verify_home(home, Requirements(quick=True)).ok for home in homes):
            sys.exit("A ledger does not verify.")


if __name__ == "__main__":
    main()
