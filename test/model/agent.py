"""An agent that speaks ACP and has no model: each line of a prompt is an order.

say TEXT, think TEXT   send it
run SCRIPT             run it as a tool, and say its output
ask SCRIPT             the same, if the client permits
edit PATH TEXT         write a file, with a diff
history                say the session's earlier prompts
settings               say the model and the MCP servers
wait PATH              wait until it exists, or the turn is cancelled
hang, die, fail        ignore everything; exit; answer with an error
fidget                 use a CPU from now on
stale                  fail, if this process has had an earlier prompt
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

STATE = Path.home() / ".cache" / "agent"
inbox = queue.Queue()
cancelled = threading.Event()


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def listen():
    for line in sys.stdin:
        message = json.loads(line)
        if message.get("method") == "session/cancel":
            cancelled.set()
        else:
            if message.get("method") == "session/prompt":
                cancelled.clear()
            inbox.put(message)
    os._exit(0)


class Session:
    def __init__(self, name, params):
        self.name, self.servers, self.model, self.served = name, params["mcpServers"], None, 0
        self.path = STATE / name
        self.prompts = json.loads(self.path.read_text()) if self.path.exists() else []
        os.chdir(params["cwd"])

    def update(self, kind, /, **fields):
        update = {"sessionUpdate": kind, **fields}
        send(method="session/update", params={"sessionId": self.name, "update": update})

    def say(self, text, kind="agent_message_chunk"):
        self.update(kind, content={"type": "text", "text": text + "\n"})

    def think(self, text):
        self.say(text, "agent_thought_chunk")

    def run(self, script, ask=False):
        call = {"toolCallId": uuid.uuid4().hex, "title": script, "kind": "execute"}
        self.update("tool_call", rawInput={"command": script}, **call)
        if ask:
            options = [{"optionId": k[::-1], "name": k, "kind": k} for k in ("allow_once", "reject_once")]
            params = {"sessionId": self.name, "toolCall": call, "options": options}
            send(id=call["toolCallId"], method="session/request_permission", params=params)
            if inbox.get()["result"]["outcome"].get("optionId") != "allow_once"[::-1]:
                self.update("tool_call_update", status="failed", **call)
                return self.say("refused")
        done = subprocess.run(script, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        content = [{"type": "content", "content": {"type": "text", "text": done.stdout + done.stderr}}]
        self.update("tool_call_update", status="failed" if done.returncode else "completed", content=content, **call)
        return self.say(done.stdout.strip())

    def ask(self, script):
        self.run(script, ask=True)

    def edit(self, order):
        name, text = order.split(" ", 1)
        path = Path(name).absolute()
        diff = {"type": "diff", "path": str(path), "newText": text + "\n"}
        diff["oldText"] = path.read_text() if path.exists() else None
        path.write_text(text + "\n")
        self.update(
            "tool_call", toolCallId=uuid.uuid4().hex, title=name, kind="edit", status="completed", content=[diff]
        )

    def fidget(self, _):
        threading.Thread(target=lambda: sum(1 for _ in itertools.count()), daemon=True).start()

    def history(self, _):
        self.say(json.dumps(self.prompts[:-1]))

    def settings(self, _):
        self.say(json.dumps([self.model, [server["name"] for server in self.servers]]))

    def wait(self, name):
        while not Path(name).exists() and not cancelled.is_set():
            time.sleep(0.02)

    def hang(self, _):
        time.sleep(3600)

    def die(self, _):
        sys.exit("it has had enough")

    def stale(self, _):
        self.say("fresh")

    def prompt(self, text):
        self.served += 1
        self.prompts.append(text)
        STATE.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(self.prompts))
        for line in text.splitlines():
            order, _, rest = line.partition(" ")
            if order == "fail" or (order == "stale" and self.served > 1):
                return {"error": {"code": -32603, "message": "the model is away"}}
            getattr(self, order)(rest)
            if cancelled.is_set():
                return {"result": {"stopReason": "cancelled"}}
        return {"result": {"stopReason": "end_turn"}}


def main():
    print("a banner, which is no message", flush=True)
    threading.Thread(target=listen, daemon=True).start()
    while True:
        message = inbox.get()
        method, params, reply = message.get("method"), message.get("params"), {"result": {}}
        if method == "initialize":
            reply = {"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}
        elif method in ("session/new", "session/load"):
            session = Session(params.get("sessionId", uuid.uuid4().hex), params)
            for earlier in session.prompts:
                session.say("replayed: " + earlier)
            reply = {"result": {"sessionId": session.name, "configOptions": [{"id": "m", "category": "model"}]}}
        elif method == "session/set_config_option":
            session.model = params["value"]
        elif method == "session/prompt":
            reply = session.prompt(params["prompt"][0]["text"])
        if method:
            send(id=message["id"], **reply)


main()
