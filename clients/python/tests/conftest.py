"""The tests use the real gateway, which BELAY names, before a scripted model. Only test_protocol.py has a stand-in."""

import contextlib
import json
import os
import re
import subprocess
import sys
import textwrap
import urllib.request
import uuid
from pathlib import Path

import pytest
from servers import call, model_reply, serving

BELAY = os.environ["BELAY"]
PROGRAMS = Path(__file__).parent / "programs"
# Only a test that has already failed waits this many seconds.
DEADLINE = 60

for variable in list(os.environ):
    if variable.startswith(("BELAY_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")) or variable.lower().endswith(
        "_proxy"
    ):
        del os.environ[variable]
os.environ.update(
    BELAY_BINARY=BELAY,
    AGNO_TELEMETRY="false",
    DO_NOT_TRACK="1",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    OTEL_SDK_DISABLED="true",
    PYDANTIC_AI_NO_BANNER="1",
)


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore::UserWarning:pydantic")  # LiteLLM's types cause these.
    config.addinivalue_line("filterwarnings", "ignore::DeprecationWarning:google.genai._api_client")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """The folder that holds the store of this process's private gateway."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "belay.yaml").write_text("retry: {base: 1ms}")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


@pytest.fixture
def run_id():
    return uuid.uuid4().hex


@pytest.fixture
def model():
    """A model that says what its `script` returns for a request."""
    with serving(lambda request: model_reply(request, server.script(request))) as server:
        server.script = lambda _: "Hello."
        yield server


@pytest.fixture
def service():
    """A payment service. Its `replies` go first, and then each request gets a new receipt."""

    def answer(request):
        if server.replies:
            return server.replies.pop(0)
        return 200, f"receipt-{next(i for i, seen in enumerate(server.seen, 1) if seen is request)}"

    with serving(answer) as server:
        server.replies = []
        yield server


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=DEADLINE) as response:
        return json.load(response)


def cli(command, *arguments, cwd=None):
    """Runs a belay command, and returns its JSON."""
    done = subprocess.run(
        [BELAY, command, "--json", *arguments], cwd=cwd, capture_output=True, text=True, timeout=DEADLINE
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def python(tmp_path):
    """Runs Python code as a program with a store of its own, under the command in `before` if there is one."""

    def run(code, *arguments, before=(), **environment):
        if not isinstance(code, Path):
            (tmp_path / "program.py").write_text(textwrap.dedent(code))
        program = code if isinstance(code, Path) else "program.py"
        command = [*before, sys.executable, "-W", "always::ResourceWarning", program, *arguments]
        environment = {**os.environ, **environment}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=DEADLINE)

    return run


@contextlib.contextmanager
def belay_serve(folder, config, listen="127.0.0.1:0"):
    (folder / "belay.yaml").write_text(json.dumps(config))
    command = [BELAY, "serve", "--json", "--listen", listen]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = next(m[0] for line in process.stdout if (m := re.search(r"http://127[\d.]+:\d+", line)))
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A `belay serve`, and the model that its configuration names."""
    with serving(lambda request: model_reply(request, model.script(request))) as model:
        models = [{"provider": "openai", "model": "scripted", "base_url": f"{model.url}/v1"}]
        with belay_serve(tmp_path_factory.mktemp("shared"), {"models": models, "retry": {"base": "1ms"}}) as gateway:
            gateway.model = model
            yield gateway


@pytest.fixture
def model_calls(shared, run_id, monkeypatch):
    """Returns a function that sends a new run's first request, which the model answers with the given calls."""
    url = f"{shared.url}/runs/{run_id}"
    monkeypatch.setenv("BELAY_URL", url)

    def ask(name, *arguments):
        shared.model.script = lambda _: [call(name, **each) for each in arguments]
        tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}]
        messages = [{"role": "user", "content": "Go."}]
        post(f"{url}/v1/chat/completions", {"model": "scripted", "messages": messages, "tools": tools})

    return ask
