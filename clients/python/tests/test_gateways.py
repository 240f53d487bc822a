"""Which gateway a scope uses, how the private one lives and dies, and what a program hears when there is none."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import belay
import httpx
import openai
import pytest
from conftest import BELAY, DEADLINE, belay_serve, cli
from servers import Events, refusing, serving

CHAT = {"model": "scripted", "messages": [{"role": "user", "content": "Hi."}]}
CHARGE = """
    import belay
    try:
        with belay.run("job"):
            belay.step(lambda: print("charged"))()
    except belay.Unavailable as error:
        print(f"Unavailable: {error}")
"""


@pytest.fixture
def tracked(tmp_path):
    """A binary that notes each gateway's pid. Each holds a pipe open, so that its end can be waited for."""
    os.mkfifo(tmp_path / "alive")
    binary = tmp_path / "tracked-belay"
    binary.write_text('#!/bin/sh\necho $$ >>pids\nexec "$BELAY" "$@" 9>alive\n')
    binary.chmod(0o755)
    with os.fdopen(os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK), "rb") as alive:
        yield {"BELAY_BINARY": str(binary)}, lambda: bool(select.select([alive], [], [], DEADLINE)[0])


@pytest.mark.parametrize(
    ("ending", "status"),
    [("pass", "succeeded"), ("os.kill(os.getpid(), 9)", "running"), ("os.killpg(0, 2); signal.pause()", "running")],
)
def test_the_private_gateway_ends_with_its_process(python, tracked, tmp_path, ending, status):
    environment, has_ended = tracked
    code = f"""
        import os, signal, belay
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with belay.run("first"):
            belay.step(lambda: 1)()
        with belay.run("job"):
            belay.step(lambda: print(os.environ.get("BELAY_URL"), flush=True))()
            {ending}
    """
    done = python(code, **environment)
    assert has_ended()
    assert done.stdout == "None\n"
    assert "Warning" not in done.stderr and "not recorded" not in done.stderr
    assert len((tmp_path / "pids").read_text().split()) == 1
    assert cli("show", "job", cwd=tmp_path)["status"] == status


def test_a_forked_child_is_outside_the_scope_and_does_not_keep_the_gateway_alive(tracked, tmp_path):
    environment, has_ended = tracked
    code = """if True:
        import os, sys, belay
        with belay.run("job"):
            belay.step(lambda: 1, name="parent")()
            if os.fork() == 0:
                belay.step(lambda: print("forked", flush=True), name="child")()
            sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | environment, **pipes) as parent:
        assert parent.stdout.readline() == b"forked\n"
        parent.kill()
        assert has_ended()
        assert b"belay" not in parent.communicate(timeout=DEADLINE)[1]
    assert [step["tool"] for step in cli("show", "job", cwd=tmp_path)["steps"]] == ["parent"]


def test_a_private_gateway_that_dies_is_one_exception_and_the_next_scope_has_a_new_one(python, tracked):
    code = """
        import os, pathlib, belay
        first, second = (belay.step(lambda name=name: print(name), name=name) for name in ("first", "second"))
        try:
            with belay.run("job", patience=3600):
                first()
                os.kill(int(pathlib.Path("pids").read_text()), 9)
                second()
        except belay.Unavailable as error:
            print("has died" in str(error), error.__cause__)
        with belay.run("job") as run:
            first(), second()
        print(run.status)
    """
    done = python(code, **tracked[0])
    assert done.stdout == "first\nTrue None\nsecond\nsucceeded\n", done.stderr


@pytest.mark.parametrize("environment", [{"BELAY_BINARY": "nowhere"}, {"BELAY_BINARY": "", "PATH": ""}])
def test_a_missing_binary_is_one_exception(python, environment):
    done = python(CHARGE, **environment)
    assert done.stdout.startswith("Unavailable: ") and "BELAY_BINARY" in done.stdout
    assert "charged" not in done.stdout and not done.stderr


def test_an_unwritable_store_is_one_exception(python, tmp_path):
    (tmp_path / ".belay").write_text("A file in the folder's place stops root as well.")
    done = python(CHARGE)
    assert done.stdout.startswith("Unavailable: ") and ".belay" in done.stdout and "set `store`" in done.stdout
    assert "charged" not in done.stdout and not done.stderr


def test_a_gateway_that_cannot_be_reached_is_one_exception(monkeypatch):
    with refusing() as url:
        monkeypatch.setenv("BELAY_URL", url)
        with pytest.raises(belay.Unavailable, match="belay serve"), belay.run("job", patience=0):
            pytest.fail("the body ran")


@pytest.mark.parametrize(
    ("packages", "scripts"),
    [("target", "target/bin"), ("env/lib/python3/site-packages", "env/bin"), ("src", "on-path")],
)
def test_the_binary_is_found_beside_the_package_or_on_the_path(python, tmp_path, packages, scripts):
    shutil.copytree(Path(belay.__file__).parent, tmp_path / packages / "belay")
    (tmp_path / scripts).mkdir()
    (tmp_path / scripts / "belay").symlink_to(BELAY)
    done = python(CHARGE, BELAY_BINARY="", PYTHONPATH=packages, PATH=str(tmp_path / "on-path"))
    assert done.stdout == "charged\n", done.stderr


def test_scopes_under_exec_use_its_gateway(python, model, tmp_path):
    code = """
        import os, sys, belay, urllib.parse, requests
        charge = belay.step(lambda job: print("charged", job), name="charge")
        charge("outside")
        for job, base in ("a", os.environ["OPENAI_BASE_URL"]), ("b", sys.argv[1]):
            with belay.run(job) as run:
                assert urllib.parse.urlsplit(run.url).netloc in os.environ["BELAY_URL"]
                body = {"model": "scripted", "messages": [{"role": "user", "content": job}]}
                requests.post(f"{base}/chat/completions", json=body).raise_for_status()
                charge(job)
        sys.exit(int(sys.argv[2]))
    """
    under_exec = {"before": [BELAY, "exec", "--run-id", "batch", "--"], "OPENAI_BASE_URL": f"{model.url}/configured"}
    first, second = (python(code, f"{model.url}/in-code", status, **under_exec) for status in "10")
    assert first.stdout == "charged outside\ncharged a\ncharged b\n", first.stderr
    assert (second.stdout, second.returncode) == ("", 0), second.stderr
    assert [request.path for request in model.seen] == ["/configured/chat/completions", "/in-code/chat/completions"]
    assert [len(cli("show", run, cwd=tmp_path)["steps"]) for run in ("batch", "a", "b")] == [1, 2, 2]


@pytest.mark.parametrize("before", [[], [BELAY, "exec", "--run-id", "batch", "--"]], ids=["alone", "under exec"])
def test_a_scope_takes_azures_client_to_its_deployment(python, model, tmp_path, before):
    code = """
        import belay, openai
        client = openai.AzureOpenAI(api_key="own-key", api_version="2024-10-21")
        for _ in range(2):
            with belay.run("a"):
                client.chat.completions.create(model="billing", messages=[{"role": "user", "content": "Hi."}])
    """
    done = python(code, before=before, AZURE_OPENAI_ENDPOINT=model.url)
    assert done.returncode == 0, done.stderr
    assert [seen.path for seen in model.seen] == ["/openai/deployments/billing/chat/completions?api-version=2024-10-21"]
    assert len(cli("show", "a", cwd=tmp_path)["steps"]) == 1


def test_beside_serve_only_its_own_upstreams_are_taken(shared, model, run_id, monkeypatch):
    monkeypatch.setenv("BELAY_URL", shared.url)
    shared.model.script = lambda _: "From the shared model."
    with belay.run(run_id) as run:
        named = openai.OpenAI(base_url=f"{shared.model.url}/v1", api_key="test").chat.completions.create(**CHAT)
    assert (run.url, named.choices[0].message.content) == (f"{shared.url}/runs/{run_id}", "From the shared model.")
    with belay.run(f"{run_id}-other"), contextlib.suppress(openai.BadRequestError):
        openai.OpenAI(base_url=f"{model.url}/v1", api_key="test").chat.completions.create(**CHAT)
    assert model.seen == []


def test_a_scope_outlasts_a_restart_of_its_gateway(tmp_path, monkeypatch):
    receipt = belay.step(lambda: belay.key())
    with belay_serve(tmp_path, {}) as first, contextlib.ExitStack() as later:
        monkeypatch.setenv("BELAY_URL", first.url)
        with belay.run("job") as run:
            before = receipt()
            first.send_signal(signal.SIGTERM)
            first.wait()
            later.enter_context(belay_serve(tmp_path, {}, first.url.removeprefix("http://")))
            after = receipt()
        assert run.status == "succeeded"
        with belay.run("job"):
            assert (receipt(), receipt()) == (before, after)


@pytest.mark.parametrize("swallowed", ["nothing", "a request", "a stream"])
def test_leaving_a_scope_whose_gateway_is_gone(tmp_path, monkeypatch, caplog, swallowed):
    def first_word_and_then_silence():
        yield {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Hello there. "}}]}
        gateway.wait(DEADLINE)

    def job():
        with belay.run("job", patience=0), contextlib.suppress(httpx.TransportError):
            if swallowed == "a stream":
                with httpx.stream("POST", f"{model.url}/chat/completions", json={**CHAT, "stream": True}) as response:
                    for _ in response.iter_bytes():
                        gateway.kill()
            gateway.kill()
            gateway.wait()
            if swallowed == "a request":
                httpx.post(f"{model.url}/chat/completions", json=CHAT)

    with serving(lambda _: (200, Events(first_word_and_then_silence()))) as model:
        config = {"models": [{"provider": "openai", "model": "scripted", "base_url": model.url}]}
        with belay_serve(tmp_path, config) as gateway:
            monkeypatch.setenv("BELAY_URL", gateway.url)
            with contextlib.nullcontext() if swallowed == "nothing" else pytest.raises(belay.Unavailable):
                job()
    assert ("is not recorded" in caplog.text) == (swallowed == "nothing")
