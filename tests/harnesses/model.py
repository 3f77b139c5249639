"""A model on loopback that asks for a fixed list of shell commands and keeps what comes back."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
# A command, a way to make one from the previous command's result, or another tool and its arguments.
Step = str | Callable[[str], str] | tuple[str, Json]
LAST_WORDS = "The script is over."
# Each harness's shell tool, and the arguments that it takes for a command.
SHELL_TOOLS: dict[str, Callable[[str], Json]] = {
    "Bash": lambda command: {"command": command},
    "bash": lambda command: {"command": command, "description": "next step"},
    "exec_command": lambda command: {"cmd": command, "yield_time_ms": 30000},
    "run_shell_command": lambda command: {"command": command},
    "shell": lambda command: {"command": command},
    "terminal": lambda command: {"command": command},
}


@dataclass
class Call:
    id: str
    tool: str
    arguments: Json


@dataclass
class Model:
    steps: Sequence[Step]
    url: str = ""
    # What the harness told the model about each step.
    results: list[str] = field(default_factory=list)
    # Every request, whole: hooks add their text in other places than the results.
    requests: list[str] = field(default_factory=list)
    # The API keys that came with them, in Anthropic's header.
    keys: set[str] = field(default_factory=set)

    def next_call(self, tools: list[str], results: list[Any]) -> Call | None:
        tool = next((name for name in tools if name in SHELL_TOOLS), None)
        if tool is None:  # a side request, such as for a title
            return None
        self.results = [text_of(result) for result in results]
        if len(results) >= len(self.steps):
            return None
        step = self.steps[len(results)]
        if isinstance(step, tuple):
            return Call(f"call_{len(results)}", *step)
        command = step if isinstance(step, str) else step(self.results[-1])
        return Call(f"call_{len(results)}", tool, SHELL_TOOLS[tool](command))


def text_of(value: Any) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    return "\n".join(map(text_of, value)) if isinstance(value, list) else str(value)


def anthropic(model: Model, request: Json) -> list[Json]:
    blocks = [b for m in request["messages"] if isinstance(m["content"], list) for b in m["content"]]
    results = [block["content"] for block in blocks if block["type"] == "tool_result"]
    call = model.next_call([tool["name"] for tool in request.get("tools", [])], results)
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": LAST_WORDS}
    if call:
        block = {"type": "tool_use", "id": call.id, "name": call.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    usage = {"input_tokens": 10, "output_tokens": 10}
    message = {"id": f"m{len(model.requests)}", "role": "assistant", "model": request["model"], "content": []}
    return [
        {"type": "message_start", "message": {"type": "message", "usage": usage, **message}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "usage": usage, "delta": {"stop_reason": "tool_use" if call else "end_turn"}},
        {"type": "message_stop"},
    ]


def openai_responses(model: Model, request: Json) -> list[Json]:
    results = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
    call = model.next_call([tool.get("name") for tool in request.get("tools", [])], results)
    item: Json = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LAST_WORDS}]}
    if call:
        namespace, _, name = call.tool.rpartition(".")
        item = {"type": "function_call", "call_id": call.id, "name": name, "namespace": namespace or None}
        item["arguments"] = json.dumps(call.arguments)
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"r{len(results)}"}},
    ]


def openai_chat(model: Model, request: Json) -> Json | list[Json]:
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    call = model.next_call([tool["function"]["name"] for tool in request.get("tools", [])], results)
    message: Json = {"role": "assistant", "content": "Next step." if call else LAST_WORDS}
    if call:
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        message["tool_calls"] = [{"index": 0, "id": call.id, "type": "function", "function": function}]
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
    reply = {"id": f"c{len(results)}", "model": request["model"], "usage": usage}
    if request.get("stream"):
        return [{**reply, "choices": [{**choice, "delta": message}]}]
    return {**reply, "object": "chat.completion", "choices": [{**choice, "message": message}]}


def gemini(model: Model, request: Json) -> Json:
    parts = [part for content in request["contents"] for part in content["parts"]]
    results = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
    tools = [f["name"] for tool in request.get("tools", []) for f in tool.get("functionDeclarations", [])]
    call = model.next_call(tools, results)
    part: Json = {"functionCall": {"name": call.tool, "args": call.arguments}} if call else {"text": LAST_WORDS}
    return {"candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": [part]}}]}


# By the end of the request's path. A list is sent as a stream of events.
ROUTES: dict[str, Callable[[Model, Json], Json | list[Json]]] = {
    "/messages": anthropic,
    "/responses": openai_responses,
    "/chat/completions": openai_chat,
    ":generateContent": gemini,
    ":streamGenerateContent": lambda model, request: [gemini(model, request)],
}


def event_text(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


@contextmanager
def scripted(steps: Sequence[Step]) -> Iterator[Model]:
    model = Model(steps)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            path = self.path.partition("?")[0]
            route = next((route for end, route in ROUTES.items() if path.endswith(end)), None)
            if route is None:
                return self.send_error(404)
            model.requests.append(text_of(request))
            model.keys.update(self.headers.get_all("X-Api-Key", []))
            reply = route(model, request)
            body = "".join(map(event_text, reply)) if isinstance(reply, list) else json.dumps(reply)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream" if isinstance(reply, list) else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield model
        finally:
            server.shutdown()
