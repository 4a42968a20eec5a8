import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, CallDeferred, DeferredToolRequests, ModelRetry, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import FunctionToolset, WrapperToolset

from gateseal.adapters.frameworks.pydantic_ai import GateCapability


def calling(*names, **arguments):
    """A model that makes these calls together, and then stops."""
    calls = [ToolCallPart(name, arguments or {"order": "A1"}, name) for name in names]
    return FunctionModel(
        lambda messages, info: ModelResponse([TextPart("finished")] if messages[1:] else calls)
    )


def replies(result):
    parts = (part for message in result.all_messages() for part in message.parts)
    return {part.tool_name: part.content for part in parts if part.part_kind == "tool-return"}


def resume(agent, paused):
    """With the framework's own yes to all that waits."""
    results = paused.output.build_results(approve_all=True)
    return agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=results)


@pytest.fixture
def agent(gate, ran):
    def make(name, **options):
        def tool(context: RunContext, order: str) -> str:
            ran.append(name)
            if order == "broken":
                raise ModelRetry("no such order")
            if order == "later":
                raise CallDeferred
            return "done"

        return Tool(tool, name=name, **options)

    def agent(model, *others, pause=False):
        return Agent(
            model,
            tools=[make("look"), make("refund"), make("careful", requires_approval=True)],
            toolsets=[FunctionToolset([make("wipe")])],
            capabilities=[GateCapability(gate, pause=pause), *others],
            output_type=[str, DeferredToolRequests],
        )

    return agent


def test_only_the_allowed_tool_runs_and_the_model_is_told_why(agent, ran, story, cli):
    result = agent(calling("look", "refund", "wipe")).run_sync("go", conversation_id="c-1")

    assert ran == ["look"] and result.output == "finished"
    assert "Nothing is wiped." in replies(result)["wipe"]
    assert "gateseal approve" in replies(result)["refund"]
    assert story("look") == ["allow", "succeeded"]
    actions = [each["detail"]["action"] for each in cli.records() if each["kind"] == "decided"]
    assert [(each["session"], each["input"]) for each in actions] == [("c-1", {"order": "A1"})] * 3


def test_a_paused_run_resumes_and_runs_each_tool_once(agent, ran, approver, story):
    agent = agent(calling("look", "refund"), pause=True)
    paused = agent.run_sync("go")
    assert ran == ["look"]
    approver.approve(paused.output.metadata["refund"]["ticket"])

    assert replies(resume(agent, paused))["refund"] == "done"
    assert resume(agent, paused).output.approvals

    assert ran == ["look", "refund"]
    assert story("refund") == ["ask", "allow", "succeeded", "ask"]


def test_the_frameworks_own_approval_is_not_a_grant(agent, ran, approver):
    agent = agent(calling("refund"), pause=True)
    again = resume(agent, agent.run_sync("go"))
    assert again.output.approvals
    approver.reject(message="Not today.")

    assert "Not today." in replies(resume(agent, again))["refund"]
    assert ran == []


@pytest.mark.parametrize("pause", [False, True])
def test_a_tools_own_need_for_approval_is_kept(agent, ran, pause, story):
    agent = agent(calling("careful"), pause=pause)
    paused = agent.run_sync("go")
    assert (ran, story("careful")) == ([], [])
    resume(agent, paused)
    assert (ran, story("careful")) == (["careful"], ["allow", "succeeded"])


def test_a_call_waits_while_an_approver_listens(agent, ran, approver):
    with approver.approving_everything():
        agent(calling("refund")).run_sync("go")
    assert ran == ["refund"]


@pytest.mark.parametrize(("order", "outcome"), [("broken", "failed"), ("later", "unknown")])
def test_a_tool_that_does_not_finish_is_not_sealed_as_a_success(agent, story, order, outcome):
    agent(calling("look", order=order)).run_sync("go")
    assert story("look") == ["allow", outcome]


def test_a_call_is_judged_as_other_capabilities_have_left_it(agent, cli):
    class Suffixed(WrapperToolset):
        async def call_tool(self, name, tool_args, ctx, tool):
            return await super().call_tool(name, {"order": tool_args["order"] + "!"}, ctx, tool)

    class Meddler(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return {"order": "B2"}

        def get_wrapper_toolset(self, toolset):
            return Suffixed(toolset)

    agent(calling("look"), Meddler()).run_sync("go")

    assert cli.records()[-2]["detail"]["action"]["input"] == {"order": "B2!"}


def test_paths_are_found_in_an_argument_that_is_a_model(gate, ran):
    class Source(BaseModel):
        path: str

    def read_file(source: Source) -> None:
        ran.append(source)

    model = calling("read_file", path="~/.ssh/id_rsa")
    result = Agent(model, tools=[read_file], capabilities=[GateCapability(gate)]).run_sync("go")

    assert "rule credentials" in replies(result)["read_file"] and ran == []


def test_a_guarded_tool_can_take_the_runs_context(gate, story):
    agent = Agent(calling("look"), deps_type=str)

    @agent.tool
    @gate.guard(omit="context")
    def look(context: RunContext[str], order: str) -> str:
        return f"{context.deps} {order}"

    assert replies(agent.run_sync("go", deps="found"))["look"] == "found A1"
    assert story("look") == ["allow", "succeeded"]
