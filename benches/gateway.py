#!/usr/bin/env python3
"""What the gateway adds to a streamed reply, to a token on the chat screen, and to `npm ci`.

Needs Docker on Linux, where containers share the host's clock. The model is a script on loopback.
Each figure through the gateway is set against the same program, in the same image, on the host's network.
"""

import argparse
import http.server
import json
import os
import pty
import re
import select
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path

STARTER = Path(__file__).resolve().parent.parent / "strategies/boilerplate/starter"
TOKENS = 100

# Notes, in milliseconds, the time from a request to its first token, and each streamed token's age on arrival.
CLIENT = """
const http = require("http"), agent = new http.Agent({ keepAlive: true }), now = () => Number(process.hrtime.bigint());
const ask = (body, token) => new Promise((done, fail) => {
  const request = http.request(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", agent }, (reply) => {
    reply.on("data", (data) => { for (const [, sent] of String(data).matchAll(/t(\\d+)t/g)) token(Number(sent)); });
    reply.on("end", done);
  });
  request.on("error", fail).end(JSON.stringify({ model: "claude-sonnet-4-5", ...body }));
});
(async () => {
  const first = [], token = [];
  for (let n = 0; n < 220; n++) { const start = now(); await ask({ tokens: 1 }, () => first.push((now() - start) / 1e6)); }
  await ask({}, (sent) => token.push((now() - sent) / 1e6));
  require("fs").writeFileSync("result.json", JSON.stringify({ first: first.slice(20), token }));
})();
"""

INSTALL = """
start=$(date +%s%N)
npm ci --cache .cache --no-audit --no-fund --loglevel error || exit
echo $(( $(date +%s%N) - start )) >result.json
rm -rf .cache node_modules
"""


class Model(http.server.BaseHTTPRequestHandler):
    """Streams tokens that each hold the moment at which they were sent."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": "msg_1", "role": "assistant", "model": asked["model"], "content": [], "usage": usage}
        self.event("message_start", message=message)
        self.event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        for number in range(asked.get("tokens", TOKENS)):
            if number:
                time.sleep(0.03)
            self.event("content_block_delta", index=0, delta={"type": "text_delta", "text": f"t{time.monotonic_ns()}t "})
        self.event("content_block_stop", index=0)
        self.event("message_delta", delta={"stop_reason": "end_turn"}, usage=usage)
        self.event("message_stop")
        self.wfile.write(b"0\r\n\r\n")

    def event(self, kind: str, **fields: object) -> None:
        data = f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_: object) -> None:
        pass


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.args, self.folder, self.url = args, folder, f"http://127.0.0.1:{server.server_port}"
        passed = re.compile(r"PATH|HOME|DOCKER_\w+|SSL_CERT_FILE|NODE_EXTRA_CA_CERTS|(HTTPS?|NO)_PROXY", re.IGNORECASE)
        self.env = {name: value for name, value in os.environ.items() if passed.fullmatch(name)}
        self.env |= {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "sk-ant-made-up", "TERM": "xterm"}

    def project(self, files: dict[str, str]) -> Path:
        project = Path(tempfile.mkdtemp(dir=self.folder))
        pipeline = 'name = "bench"\nstart = "work"\n[phases.work]\n{}\nnext = "done"\n[phases.done]\nend = "success"\n'
        pipelines = {"agent.toml": pipeline.format('role = "any"'), "command.toml": pipeline.format('run = "sh work.sh"')}
        for name, text in {**pipelines, "roles/any.md": "Work.", ".gitignore": "result.json\n", **files}.items():
            (project / name).parent.mkdir(exist_ok=True)
            (project / name).write_text(text)
        identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Begin"]):
            self.call(["git", *command], project)
        return project

    def call(self, command: list[str], project: Path) -> None:
        ran = subprocess.run(command, cwd=project, env=self.env, capture_output=True, text=True)
        if ran.returncode:
            raise SystemExit(f"{' '.join(command)} exited {ran.returncode}:\n{ran.stdout}{ran.stderr}")

    def both_ways(self, files: dict[str, str], run: list[str]) -> list:
        """What work.sh writes to result.json: on the host's network, and through the gateway."""
        direct, sealed = self.project(files), self.project(files)
        docker = ["docker", "run", "--rm", "--network", "host", "--user", f"{os.getuid()}:{os.getgid()}"]
        docker += ["-v", f"{direct}:/work", "-w", "/work", "-e", "HOME=/tmp", "-e", "ANTHROPIC_BASE_URL"]
        self.call([*docker, "--entrypoint", "sh", self.args.image, "work.sh"], direct)
        allowed = [word for host in self.args.allow_host for word in ("--allow-host", host)]
        self.call([self.args.pipe, "run", *run, "--image", self.args.image, *allowed], sealed)
        return [json.loads((project / "result.json").read_text()) for project in (direct, sealed)]

    def stream(self) -> None:
        files = {"client.js": CLIENT, "work.sh": "node client.js"}
        direct, sealed = self.both_ways(files, ["agent.toml", "--agent-command", "sh work.sh"])
        for kind, label in (("first", "request to first token"), ("token", "a streamed token")):
            added = statistics.median(sealed[kind]) - statistics.median(direct[kind])
            print(f"{label}: {added:.2f} ms added (direct: {spread(direct[kind])}; gateway: {spread(sealed[kind])})")

    def chat(self) -> None:
        keys, terminal = pty.openpty()
        command = [self.args.pipe, "chat", "--image", self.args.image]
        chat = subprocess.Popen(command, cwd=self.project({}), env=self.env, stdin=terminal, stdout=terminal, stderr=terminal)
        screen, ages = b"", []

        def read_until(text: bytes) -> None:
            nonlocal screen
            while text not in screen:
                if not select.select([keys], [], [], 60)[0]:
                    chat.terminate()
                    raise SystemExit(f"the chat never showed {text}:\n{screen.decode()}")
                screen += os.read(keys, 4096)
                now = time.monotonic_ns()
                ages.extend((now - int(sent)) / 1e6 for sent in re.findall(rb"t(\d+)t", screen)[len(ages) :])

        read_until(b"> ")
        os.write(keys, b"go\r")
        read_until(b"this turn")
        chat.terminate()
        chat.wait()
        assert len(ages) == TOKENS, screen
        print(f"a token from the model, through Claude Code, to the chat screen: {spread(ages)}")

    def npm(self) -> None:
        files = {name: (STARTER / name).read_text() for name in ("package.json", "package-lock.json", ".npmrc")}
        rounds = [self.both_ways(files | {"work.sh": INSTALL}, ["command.toml"]) for _ in range(self.args.rounds)]
        direct, sealed = (min(times) / 1e9 for times in zip(*rounds))
        print(f"npm ci, cold cache, best of {len(rounds)}: {sealed / direct:.2f}x (direct: {direct:.1f} s; gateway: {sealed:.1f} s)")


def spread(times: list[float]) -> str:
    return f"median {statistics.median(times):.2f} ms, p95 {statistics.quantiles(times, n=20)[-1]:.2f} ms"


def main() -> None:
    parts = ["stream", "chat", "npm"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipe", type=lambda path: os.path.abspath(shutil.which(path) or path), help="the pipe binary")
    parser.add_argument("--image", default="pipe-test", help="an image with Node and Claude Code")
    parser.add_argument("--allow-host", action="append", default=[], help="for a registry at a private address")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--rounds", type=int, default=2, help="of npm ci")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args, Path(folder))
        for part in args.only or parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
