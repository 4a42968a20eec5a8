"""A read-only MCP server, with which a model can check evidence and do nothing else.

No tool takes a path, signs, or reaches the network. What comes back has a fixed shape, so a
stranger's receipt or log cannot put words in front of the model.
"""

import json
import re
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
import msgspec
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from gateseal.errors import GatesealError, InputError, VerificationError
from gateseal.evidence.receipts import MAX_RECEIPT_BYTES, verify_receipt
from gateseal.evidence.requirements import Requirements
from gateseal.evidence.verify.ledgers import verify_home
from gateseal.evidence.verify.paths import verify_path
from gateseal.home import Home
from gateseal.keys import PublicKey
from gateseal.ledger.chain import Verification
from gateseal.mcp import messages

Report = dict[str, Any]

_LAST_REPLIES_SECONDS = 30
_HASH = re.compile(r"[0-9a-f]{64}")
_ONLY_READS = types.ToolAnnotations(
    read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
)
_RECEIPT_TOOL = types.Tool(
    name="verify_contribution_receipt",
    description=(
        "Verify a signed pull-request or work receipt, offline. A valid receipt shows who signed "
        "it, not that they are to be trusted, or that what it observed still holds."
    ),
    input_schema={
        "type": "object",
        "properties": {
            "receipt_json": {
                "type": "string",
                "maxLength": MAX_RECEIPT_BYTES,
                "description": "The receipt's JSON text.",
            },
            "issuer": {"type": "string", "description": "The did:key that must have signed it."},
        },
        "required": ["receipt_json"],
        "additionalProperties": False,
    },
    annotations=_ONLY_READS,
)
_LEDGER_TOOL = types.Tool(
    name="inspect_audit_integrity",
    description=(
        "Verify the one ledger that the operator chose. This cannot show that records were not "
        "cut off its end: compare `head` with a copy kept elsewhere."
    ),
    input_schema={"type": "object", "properties": {}, "additionalProperties": False},
    annotations=_ONLY_READS,
)


def serve_verifier(ledger: Path | None, key: PublicKey | None) -> None:
    tools: list[tuple[types.Tool, Callable[[Mapping[str, Any]], Report]]]
    tools = [(_RECEIPT_TOOL, _report_on_receipt)]
    if ledger is not None:
        check = _check_for(ledger.absolute(), key)
        tools.append((_LEDGER_TOOL, lambda arguments: _report_on_ledger(check, arguments)))
    reporters = {tool.name: reporter for tool, reporter in tools}
    one_at_a_time = anyio.CapacityLimiter(1)

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool for tool, _ in tools])

    async def call_tool(
        context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        # Arguments are checked here, since a schema validator's message quotes what it refuses.
        try:
            if params.name not in reporters:
                raise InputError("There is no such tool.")
            report = await anyio.to_thread.run_sync(
                reporters[params.name], params.arguments or {}, limiter=one_at_a_time
            )
        except InputError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        content = types.TextContent(text=json.dumps(report))
        return types.CallToolResult(content=[content], structured_content=report)

    server = Server[Any](
        "gateseal-verifier",
        version=version("gateseal"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )

    anyio.run(_serve, server)


async def _serve(server: Server[Any]) -> None:
    """The SDK drops open requests when its input ends, so it is told of the end after them."""
    to_server, its_input = anyio.create_memory_object_stream[SessionMessage | Exception]()
    its_output, from_server = anyio.create_memory_object_stream[SessionMessage]()
    owed: set[object] = set()

    async with stdio_server() as (incoming, outgoing), anyio.create_task_group() as tasks:

        async def carry_requests() -> None:
            async with to_server:
                async for item in incoming:
                    match None if isinstance(item, Exception) else item.message:
                        case types.JSONRPCRequest(id=request):
                            owed.add(request)
                        case types.JSONRPCNotification(method=messages.CANCELLED, params=params):
                            owed.discard(messages.as_id(messages.members(params).get("requestId")))
                    await to_server.send(item)
                with anyio.move_on_after(_LAST_REPLIES_SECONDS):
                    while owed:
                        await anyio.sleep(0.01)

        async def carry_replies() -> None:
            async with outgoing:
                async for item in from_server:
                    await outgoing.send(item)
                    if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
                        owed.discard(item.message.id)

        tasks.start_soon(carry_requests)
        tasks.start_soon(carry_replies)
        async with its_output:
            await server.run(its_input, its_output, server.create_initialization_options())


def _report_on_receipt(arguments: Mapping[str, Any]) -> Report:
    document, issuer = arguments.get("receipt_json"), arguments.get("issuer")
    if not isinstance(document, str) or arguments.keys() - {"receipt_json", "issuer"}:
        raise InputError("Give the receipt's JSON text as receipt_json, and at most an issuer.")
    try:
        key = None if issuer is None else PublicKey.parse(str(issuer)[:200])
    except GatesealError:
        raise InputError("The issuer must be a did:key.") from None
    try:
        receipt = verify_receipt(document.encode(errors="surrogatepass"), key)
    except VerificationError as error:
        return {"valid": False, "reason": str(error)}
    return {"valid": True, **msgspec.to_builtins(receipt)}


def _check_for(path: Path, key: PublicKey | None) -> Callable[[], Verification]:
    """A wrong path or a missing key is the operator's to hear of, now."""
    if not path.exists():
        raise InputError(f"There is no ledger at {path}. Check the path.")
    required = Requirements(key=key)
    if path.is_dir() and (home := Home(path)).exists:
        return lambda: verify_home(home, required)
    if key is None:
        verify_path(path, required)  # raises at once if this format needs one
    return lambda: verify_path(path, required)


def _report_on_ledger(check: Callable[[], Verification], arguments: Mapping[str, Any]) -> Report:
    if arguments:
        raise InputError("This tool takes no arguments.")
    try:
        result = check()
    except (GatesealError, OSError):
        raise InputError(
            "The ledger cannot be checked. Its operator can see why with `gateseal verify`."
        ) from None
    # A problem's own words may hold a path, or text from the log, so only its place is given.
    return {
        "valid": result.ok,
        "format": result.format,
        "records": result.records,
        "head": result.head if result.ok and _HASH.fullmatch(result.head or "") else None,
        "key": result.key,
        "broken_at": result.problems[0].seq if result.problems else None,
    }
