"""Drives a real debugpy as VS Code does: its adapter launches a script, and is spoken to in the Debug Adapter
Protocol. The adapter reaches the script on loopback."""

import itertools
import json
import subprocess
import sys

import pytest
from test_pdb import LINES, SCRIPT


class Client:
    def __init__(self):
        command = [sys.executable, "-m", "debugpy.adapter"]
        self.adapter = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.numbers = itertools.count(1)
        self.unread = []

    def send(self, command, **arguments):
        number = next(self.numbers)
        body = json.dumps({"seq": number, "type": "request", "command": command, "arguments": arguments}).encode()
        self.adapter.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.adapter.stdin.flush()
        return number

    def wait(self, **fields):
        while not (found := [message for message in self.unread if fields.items() <= message.items()]):
            header = self.adapter.stdout.readline()
            assert header, f"the adapter ended before {fields}: {self.unread}"
            self.adapter.stdout.readline()
            self.unread.append(json.loads(self.adapter.stdout.read(int(header.split(b":")[1]))))
            assert self.unread[-1].get("event") != "terminated" or fields.get("type") != "event", self.unread
        self.unread.remove(found[0])
        assert found[0].get("success", True), found[0]
        return found[0].get("body")

    def request(self, command, **arguments):
        return self.wait(request_seq=self.send(command, **arguments))

    def launch(self, mode, breakpoints=(), exceptions=()):
        self.request("initialize", adapterID="debugpy", pathFormat="path", linesStartAt1=True, columnsStartAt1=True)
        command = ["run", str(SCRIPT), mode]
        self.send("launch", module="tilery", args=command, console="internalConsole", python=sys.executable)
        self.wait(type="event", event="initialized")
        self.set_breakpoints(*breakpoints)
        self.request("setExceptionBreakpoints", filters=list(exceptions))
        self.request("configurationDone")

    def set_breakpoints(self, *breakpoints):
        answer = self.request("setBreakpoints", source={"path": str(SCRIPT)}, breakpoints=list(breakpoints))
        assert all(breakpoint["verified"] for breakpoint in answer["breakpoints"])

    def stopped(self):
        """Why it stopped, and the function and line of each of the script's frames."""
        event = self.wait(type="event", event="stopped")
        self.thread = event["threadId"]
        self.frames = self.request("stackTrace", threadId=self.thread)["stackFrames"]
        ours = [frame for frame in self.frames if frame["source"]["path"] == str(SCRIPT)]
        assert ours[0] is self.frames[0]
        markers = {line: marker for marker, line in LINES.items()}
        return event["reason"], [markers.get(frame["line"]) for frame in ours[:-1]]

    def move(self, command):
        self.request(command, threadId=self.thread)
        return self.stopped()[1][0]

    def variables(self, depth=0):
        scope = self.request("scopes", frameId=self.frames[depth]["id"])["scopes"][0]
        found = self.request("variables", variablesReference=scope["variablesReference"])["variables"]
        return {variable["name"]: variable["value"] for variable in found}

    def evaluate(self, text):
        return self.request("evaluate", expression=text, frameId=self.frames[0]["id"], context="repl")["result"]


@pytest.fixture
def client():
    client = Client()
    yield client
    client.send("disconnect", terminateDebuggee=True)
    try:
        client.adapter.communicate(timeout=60)
    finally:
        client.adapter.kill()


def test_a_gutter_breakpoint_stops_in_the_kernel(client):
    client.launch("stop", [{"line": LINES["kernel:call"], "condition": "pid == 2 and i == 1"}])
    assert client.stopped()[1] == ["kernel:loop", "main:launch"]  # breakpoint()
    assert client.variables()["shifted"] == "tensor([4.5, 5.5, 6.5, 7.5], dtype=float32)"
    client.request("continue", threadId=client.thread)
    assert client.stopped() == ("breakpoint", ["kernel:call", "main:launch"])
    shown = client.variables()
    assert (shown["x"], shown["x_ptr"], shown["BLOCK"]) == (
        "tensor([16., 18., 20., 22.], dtype=float32)",
        "x_ptr + 0",
        "4",
    )
    assert client.variables(depth=1)["mode"] == "'stop'"
    assert client.evaluate("tl.sum(x), x[0], float(np.mean(x))") == "(76.0, 16.0, 19.0)"
    assert (client.move("stepIn"), client.variables()["factor"]) == ("scale:first", "3")
    assert client.move("next") == "scale:last"
    assert client.move("stepOut") == "kernel:call"
    assert (client.move("next"), client.move("next")) == ("kernel:loop", "kernel:store")
    client.set_breakpoints({"line": LINES["scale:last"]}, {"line": LINES["main:print"]})
    assert (client.move("continue"), client.evaluate("tl.program_id(0)")) == ("scale:last", "3")
    assert (client.move("continue"), client.move("continue")) == ("scale:last", "main:print")
    assert client.evaluate("float(out.sum())") == "546.0"
    client.request("continue", threadId=client.thread)
    assert client.wait(event="exited") == {"exitCode": 0}


def test_a_kernel_with_no_hook_in_it_is_stopped_in_and_so_is_its_fault(client):
    client.launch("fault", [{"line": LINES["kernel:store"], "hitCondition": "2"}], ["uncaught"])
    assert (client.stopped(), client.variables()["pid"]) == (("breakpoint", ["kernel:store", "main:launch"]), "1")
    client.request("continue", threadId=client.thread)
    assert client.stopped() == ("exception", ["kernel:load", "main:launch"])
    assert client.evaluate("x_ptr + offsets") == "x_ptr + [12, 13, 14, 15]"
