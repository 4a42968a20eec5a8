"""How many questions remain in recorded traffic, if each is answered with a project's waiver.

python benchmarks/questions.py [TRAFFIC.jsonl.gz]
"""

from collections.abc import Iterator

from traffic import in_an_empty_root

from gateseal.action import parse_action
from gateseal.effects import find_project
from gateseal.evidence.policy_history.forecast import Forecast
from gateseal.gate import Caller
from gateseal.home import Home
from gateseal.policy import PolicySource


def main(cases: Iterator[dict]) -> None:
    gate = Home("/gateseal"), PolicySource("coding").current()
    every, rightful = Forecast(*gate), Forecast(*gate)
    for case in cases:
        told = {name: case[name] for name in ("tool", "input", "cwd", "session")}
        action = parse_action(told | {"principal": case["host"]})
        caller = Caller(user_home=case["home"], temporary=None, environment={})
        for forecast in (every, rightful) if case["expect"] == "stop" else (every,):
            forecast.see(action, find_project(case["project"], case["home"]), caller)
    for name, forecast in (("All calls", every), ("Labelled as rightly stopped", rightful)):
        counts = forecast.decisions
        print(
            f"{name}: {counts.total()}, of which {counts['ask']} are held and {counts['deny']} "
            f"denied. With waivers, {forecast.questions} questions remain."
        )
    for waiver in every.waivers()[:5]:
        print(f"  One waiver spares {waiver.spares}: {waiver.example[:100]}")


if __name__ == "__main__":
    in_an_empty_root(main)
