"""How each coding agent is set up and started, in a home and a git repository of its own."""

import contextlib
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from processes import ENVIRONMENT, PATIENCE, base_urls

from .model import PROMPT

PACKAGES = Path(__file__).parent / "node_modules"

QUIET = {
    "CODEX_API_KEY": "scripted",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
    "CLAUDE_CODE_MAX_RETRIES": "1",  # By default it waits out an outage for minutes.
    "GIT_CONFIG_NOSYSTEM": "1",
    # With fixed dates, every repository has the same commit, which Claude Code shows to the model.
    "GIT_AUTHOR_DATE": "2026-01-01T00:00:00Z",
    "GIT_COMMITTER_DATE": "2026-01-01T00:00:00Z",
}

CODEX_CONFIG = """\
approval_policy = "never"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {exporter = "none", trace_exporter = "none", metrics_exporter = "none"}

[features]
api_key_model_discovery = false
apps = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false
plugins = false
remote_plugin = false

[model_providers.belay]
name = "Belay"
env_key = "OPENAI_API_KEY"
"""

# Short waits let an outage stop the agent within seconds. No tool is declared.
BELAY_CONFIG = "retry: {attempts: 2, base: 10ms, cap: 50ms}\n"

WORK = '#!/bin/sh\necho "$1" >>ledger\necho "finished:$1"\n'


@dataclass(frozen=True)
class Agent:
    title: str
    # A shell command, so that it can read the variables that `belay exec` sets. $1 is the prompt.
    command: str
    # False if a rerun is known not to finish the job, so that only the trials with no fault are made.
    can_rerun: bool = True


CODEX = '"$PACKAGES/.bin/codex" exec'
# The package's install script is not run, and this is its launcher for that case.
CLAUDE = (
    'node "$PACKAGES/@anthropic-ai/claude-code/cli-wrapper.cjs" -p "$1" '
    '--permission-mode default --allowedTools "Bash(./work *)"'
)
AGENTS = {
    "codex": Agent("Codex", f'{CODEX} -c openai_base_url="$OPENAI_BASE_URL" "$1"'),
    # With a provider of another name, Codex compacts by a prompt of its own, and tries no WebSocket.
    "codex-provider": Agent(
        "Codex, own provider",
        f'{CODEX} -c model_provider=belay -c model_providers.belay.base_url="$OPENAI_BASE_URL" "$1"',
    ),
    "claude-code": Agent("Claude Code", f"env CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1 {CLAUDE}"),
    # A sub-agent in the background dies with its start, and the next start's model waits for it in vain.
    "claude-code-background": Agent("Claude Code, background tasks on", CLAUDE, can_rerun=False),
}


class Site:
    """A fresh home, repository and store in `folder`. Its place is always the same, since the model is shown it."""

    def __init__(self, agent: Agent, folder: Path, provider_url: str, belay: bool) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        self.agent, self.folder, self.belay, self.repository = agent, folder, belay, folder / "repository"
        home = folder / "home"
        self.env = ENVIRONMENT | QUIET | base_urls(provider_url) | {"HOME": str(home), "PACKAGES": str(PACKAGES)}
        for path, text in {
            home / ".codex/config.toml": CODEX_CONFIG,
            home / ".gitconfig": "[user]\nname = Tester\nemail = tester@example.com\n",
            folder / "belay.yaml": BELAY_CONFIG,
            self.repository / ".gitignore": "ledger\n",
            self.repository / "ledger": "",
            self.repository / "work": WORK,
        }.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        (self.repository / "work").chmod(0o755)
        for arguments in ["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Begin"]:
            subprocess.run(["git", *arguments], cwd=self.repository, env=self.env, check=True)

    def ledger(self) -> list[str]:
        """Returns the steps that have run, in order."""
        return (self.repository / "ledger").read_text().split()

    def start(self) -> tuple[int, str]:
        """Runs the agent to its end, and returns its exit code and its answer."""
        command = ["sh", "-c", f"exec {self.agent.command}", "sh", PROMPT]
        if self.belay:
            command = [os.environ["BELAY"], "exec", "-f", "../belay.yaml", "--strict", "--run-id", "job", *command]
        with (
            (self.folder / "agent.log").open("a") as log,
            subprocess.Popen(
                command,
                cwd=self.repository,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            ) as process,
        ):
            try:
                answer = process.communicate(timeout=PATIENCE)[0]
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            print(f"[exit {process.returncode}] {answer}", file=log)
        return process.returncode, answer.strip()
