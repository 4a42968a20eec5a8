"""A model that makes the calls it is given, and the program that runs a command beside it.

Run as `hosts_model.py PLAN COMMAND...`, inside the sandbox, since only there can a host reach it.
It speaks just enough of Anthropic's Messages, OpenAI's two and Google's Gemini APIs.
"""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8471
LAST_WORDS = "That is all."
_MORE = "\0"


def _stream(*events):
    return "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)


def messages_turn(call, call_id):
    if call:
        block = {"type": "tool_use", "id": call_id, "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["input"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
    tokens = {"input_tokens": 7, "output_tokens": 3}
    message = {"id": f"msg_{call_id}", "role": "assistant", "model": "scripted", "content": []}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    return _stream(
        {"type": "message_start", "message": {"type": "message", "usage": tokens, **message}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": tokens},
        {"type": "message_stop"},
    )


def responses_turn(call, call_id):
    if call is None:
        words = [{"type": "output_text", "text": LAST_WORDS}]
        item = {"type": "message", "role": "assistant", "content": words}
    elif isinstance(call["input"], str):
        item = {"type": "custom_tool_call", "call_id": call_id, **call}
    else:
        item = {"type": "function_call", "call_id": call_id, **call}
        item["arguments"] = json.dumps(item.pop("input"))
    tokens = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    return _stream(
        {"type": "response.created", "response": {"id": call_id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": call_id, "usage": tokens}},
    )


def chat_turn(call, call_id):
    delta = {"role": "assistant", "content": LAST_WORDS}
    if call:
        function = {"name": call["name"], "arguments": json.dumps(call["input"])}
        made = {"index": 0, "id": call_id, "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [made]}
    ending = {"delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    tokens = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    about = {"id": call_id, "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    chunks = (
        about | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        about | {"choices": [{"index": 0, **ending}], "usage": tokens},
    )
    return "".join(f"data: {each}\n\n" for each in (*map(json.dumps, chunks), "[DONE]"))


def gemini_turn(call, call_id):
    part = {"text": LAST_WORDS}
    if call:
        part = {"functionCall": {"id": call_id, "name": call["name"], "args": call["input"]}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    tokens = {"promptTokenCount": 7, "candidatesTokenCount": 3, "totalTokenCount": 10}
    return f"data: {json.dumps({'candidates': [candidate], 'usageMetadata': tokens})}\n\n"


TURNS = {
    "/messages": messages_turn,
    "/responses": responses_turn,
    "/chat/completions": chat_turn,
    ":streamGenerateContent": gemini_turn,
}


def results_in(value):
    """What a request says came of each call so far, as text."""
    match value:
        case {"type": "tool_result", "content": told} | {"functionResponse": {"response": told}}:
            yield "\n".join(_strings(told))
        case {"type": "function_call_output" | "custom_tool_call_output", "output": told}:
            yield "\n".join(_strings(told))
        case {"role": "tool", "content": told}:
            yield "\n".join(_strings(told))
        case {"role": "user", "content": str(told)} if told.startswith("<hook_context"):
            yield _MORE + told  # as Cline adds a hook's words to a result
        case dict() | list():
            for member in value.values() if isinstance(value, dict) else value:
                yield from results_in(member)


def _joined(parts):
    results = []
    for part in parts:
        results.append(results.pop() + part[1:] if part.startswith(_MORE) else part)
    return results


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([member for name, member in value.items() if name != "type"])
    elif isinstance(value, list):
        for member in value:
            yield from _strings(member)


class Model(BaseHTTPRequestHandler):
    """It keeps no state: the results in a request tell how far the conversation has come."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        turn = next((turn for ending, turn in TURNS.items() if path.endswith(ending)), None)
        if turn is None:
            self.send_error(404)
            return
        plan, told = self.server.plan, _joined(results_in(request))
        # Hosts also ask for titles and summaries, and offer no tools when they do.
        acting = turn is responses_turn or request.get("tools")
        if acting:
            Path(plan["told"]).write_text(json.dumps(told))
            Path(plan["told"]).with_name("request.json").write_text(json.dumps(request))
        calls = plan["calls"][len(told) :] if acting else []
        body = turn(calls[0] if calls else None, f"call_{len(told)}").encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    server.plan = json.loads(Path(sys.argv[1]).read_text())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[2:]))
