"""Stand-ins for the three model services. Each makes the tool calls that it is given, in order."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        events = self.server.answer(request)
        body = "".join((f"event: {event['type']}\n" if "type" in event else "")
                       + f"data: {json.dumps(event)}\n\n" for event in events).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    """`calls` holds (tool, arguments). `offered` is the first request; `told`, each result."""

    def __init__(self, calls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = calls
        self.told = []
        self.offered = ""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        if not request.get("tools") and '"additional_tools"' not in json.dumps(request):
            return self.events(0, None, None)
        self.offered = self.offered or json.dumps(request)
        self.told = [json.dumps(result) for result in self.results(request)]
        turn = len(self.told)
        return self.events(turn, *(self.calls[turn] if turn < len(self.calls) else (None, None)))


class Anthropic(Model):
    def results(self, request):
        return [block for message in request["messages"] for block in message["content"]
                if isinstance(block, dict) and block["type"] == "tool_result"]

    def events(self, turn, tool, arguments):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if tool:
            block = {"type": "tool_use", "id": f"toolu_{turn}", "name": tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        return [
            {"type": "message_start", "message": {
                "id": f"msg_{turn}", "type": "message", "role": "assistant", "model": "scripted",
                "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "usage": usage,
             "delta": {"stop_reason": "tool_use" if tool else "end_turn"}},
            {"type": "message_stop"},
        ]


class OpenAI(Model):
    def results(self, request):
        return [item for item in request["input"] if item.get("type", "").endswith("call_output")]

    def events(self, turn, tool, arguments):
        item = {"type": "message", "role": "assistant",
                "content": [{"type": "output_text", "text": "Done."}]}
        if tool:
            namespace, _, name = tool.rpartition(".")
            item = {"type": "function_call", "call_id": f"call_{turn}", "name": name,
                    "namespace": namespace or None, "arguments": json.dumps(arguments)}
        if isinstance(arguments, str):
            item = {"type": "custom_tool_call", "call_id": f"call_{turn}", "name": tool,
                    "input": arguments}
        response = {"id": f"response_{turn}"}
        return [{"type": "response.created", "response": response},
                {"type": "response.output_item.done", "item": item},
                {"type": "response.completed", "response": response}]


class Google(Model):
    def results(self, request):
        return [part["functionResponse"] for content in request["contents"]
                for part in content["parts"] if "functionResponse" in part]

    def events(self, turn, tool, arguments):
        part = {"functionCall": {"name": tool, "args": arguments}} if tool else {"text": "Done."}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]},
                                 "finishReason": "STOP"}]}]
