"""The manual's recipes for frameworks are run as they stand, with scripted models."""

import functools
import re

import agents
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from support import REPOSITORY


@pytest.fixture
def refund(ran):
    def refund(order: str) -> str:
        """Refund an order."""
        ran.append(order)
        return "refunded"

    return refund


@pytest.fixture
def follow(gate, approver):
    """Runs the code under a heading. Where it waits for a person, they approve."""

    def follow(heading, **names):
        manual = (REPOSITORY / "docs" / "python.md").read_text()
        recipe = re.search(rf"### {heading}\n.*?```python\n(.*?)```", manual, re.DOTALL)[1]
        names["input"] = lambda prompt: approver.approve()
        exec(recipe, names)
        return names

    return follow


def test_langchain(follow, refund, ran, story):
    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    call = {"name": "refund", "args": {"order": "A1"}, "id": "1"}
    model = Scripted(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done.")]))

    follow("LangChain and LangGraph", model=model, refund=refund)

    assert ran == ["A1"] and story("refund") == ["ask", "allow", "succeeded"]


def test_the_agents_sdk(follow, refund, ran, story):
    agents.set_tracing_disabled(True)
    call = function_call("refund", '{"order": "A1"}', call_id="1")
    model = ScriptedModel([[call], [assistant_message("Done.")]])

    follow("OpenAI Agents SDK", model=model, refund=agents.function_tool(refund))

    assert ran == ["A1"] and story("refund") == ["ask", "allow", "succeeded"]


def test_pydantic_ai(follow, refund, ran, story):
    parts = iter([ToolCallPart("refund", {"order": "A1"}), TextPart("Done.")])
    model = FunctionModel(lambda messages, info: ModelResponse([next(parts)]))

    follow("Pydantic AI", model=model, refund=refund)

    assert ran == ["A1"] and story("refund") == ["ask", "allow", "succeeded"]


@pytest.fixture
def run_tool(follow, refund):
    return functools.partial(follow("Raw function calling")["run_tool"], {"refund": refund})


def test_a_held_call_runs_once_after_its_approval(run_tool, approver, ran, story):
    call = "refund", '{"order": "A1"}'
    assert "gateseal approve" in run_tool(*call)
    approver.approve()
    assert run_tool(*call) == "refunded"
    assert "gateseal approve" in run_tool(*call)
    assert ran == ["A1"]
    assert story("refund") == ["ask", "allow", "succeeded", "ask"]


def test_a_denied_or_garbled_call_is_answered_and_does_not_run(run_tool, ran):
    assert "Nothing is wiped." in run_tool("wipe", "{}")
    assert "not JSON" in run_tool("refund", "{")
    assert "Gateseal blocked" in run_tool("refund", "[1]")
    assert ran == []
