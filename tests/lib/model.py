"""A mock model, which asks for a list of shell commands in the APIs of Anthropic, OpenAI and Google."""

import itertools
import json

NUMBERS = itertools.count()
HOSTS = ["api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com", "chatgpt.com",
         "models.opencode.ai", "platform.claude.com"]
# The arguments of each agent's shell tool.
SHELLS = {
    "Bash": lambda command: {"command": command},
    "bash": lambda command: {"command": command, "description": "a step"},
    "exec": lambda command: ('// @exec: {"yield_time_ms": 600000}\n'
                             f"let r = await tools.exec_command({json.dumps({'cmd': command})}); text(r.output);"
                             "for (const session_id = r.session_id; r.session_id;) {"
                             "r = await tools.write_stdin({session_id, chars: ''}); text(r.output) }"),
    "run_shell_command": lambda command: {"command": command},
}


def events(*items, named=True):
    return "".join((f"event: {item['type']}\n" if named else "") + f"data: {json.dumps(item)}\n\n"
                   for item in items).encode()


def anthropic(number, call):
    block, delta = ({"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}},
                    {"type": "input_json_delta", "partial_json": json.dumps(call[1])}) if call else (
        {"type": "text", "text": ""}, {"type": "text_delta", "text": "finished"})
    usage = {"input_tokens": 1, "output_tokens": 1}
    return events({"type": "message_start", "message": {"id": f"msg_{number}", "type": "message", "role": "assistant",
                                                        "model": "mock", "content": [], "usage": usage}},
                  {"type": "content_block_start", "index": 0, "content_block": block},
                  {"type": "content_block_delta", "index": 0, "delta": delta},
                  {"type": "content_block_stop", "index": 0},
                  {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"},
                   "usage": usage},
                  {"type": "message_stop"})


def openai(number, call):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "finished"}]}
    if call:
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": call[0], "input": call[1]}
    response = {"id": f"resp_{number}"}
    return events({"type": "response.created", "response": response},
                  {"type": "response.output_item.done", "item": item},
                  {"type": "response.completed", "response": response})


def google(call):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "finished"}
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def tool_names(node):
    if isinstance(node, dict):
        return [node.get("name"), *tool_names(list(node.values()))]
    return [name for each in node for name in tool_names(each)] if isinstance(node, list) else []


class Model:
    """`heard` has each request's body, and so what the commands have printed. `keys` has the keys that came."""

    def __init__(self, internet):
        self.commands, self.heard, self.keys = [], [], set()
        internet.routes.update(dict.fromkeys(HOSTS, self.answer))

    def answer(self, web):
        path = web.path.partition("?")[0]
        if web.headers["Host"] == "models.opencode.ai":  # OpenCode then keeps its built-in list
            return web.send(b"", 404)
        if web.command != "POST":  # such as a WebSocket, which the agent then does without
            return web.send(b"{}", 426 if "Upgrade" in web.headers else 200)
        self.keys.add(web.headers["X-Api-Key"] or web.headers["X-Goog-Api-Key"] or web.headers["Authorization"])
        request = json.loads(web.request_body)
        self.heard.append(json.dumps(request))
        offered = [each for each in request.get("input", []) if each.get("type") == "additional_tools"]
        shell = next((name for name in tool_names([request.get("tools"), offered]) if name in list(SHELLS)), None)
        call = (shell, SHELLS[shell](self.commands.pop(0))) if shell and self.commands else None
        stream = {"Content-Type": "text/event-stream"}
        if path.endswith("/messages"):
            web.send(anthropic(next(NUMBERS), call), **stream)
        elif path.endswith("/responses"):
            web.send(openai(next(NUMBERS), call), **stream)
        elif path.endswith(":streamGenerateContent"):
            web.send(events(google(call), named=False), **stream)
        else:
            web.send(json.dumps(google(None)).encode(), **{"Content-Type": "application/json"})
