"""What wandb itself makes of the user's login and settings. No question needs a network.

Importing wandb is slow, starts a thread and fixes its settings for good, so launchers and learners
never do. They ask through a process of its own: `python -m rl_sweeps.tracking.account`.
"""

import gc
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rl_sweeps.collector import importing
from rl_sweeps.errors import UserError

if TYPE_CHECKING:
    from rl_sweeps.config.wandb import WandbSettings

PROJECT = "rl-sweeps"
NOT_ONLINE = ("offline", "disabled")


class Account(NamedTuple):
    mode: str  # from WANDB_MODE or `wandb offline`
    host: str
    project: str
    problem: str | None  # why no run can be uploaded

    def resolve(self, mode: str) -> str:
        """What a run with this `wandb.mode` does."""
        wanted = self.mode if mode == "auto" else mode
        return "offline" if wanted == "online" and self.problem else wanted

    def require_login(self) -> None:
        if self.problem:
            raise UserError(
                f"You are not logged in to W&B ({self.problem}). Run `wandb login`, or set "
                "WANDB_API_KEY."
            )


def look_up(*, verify: bool = False) -> Account:
    """In this process. With `verify`, the server is asked whether it accepts the key."""
    with importing():
        from wandb.errors import AuthenticationError
        from wandb.sdk import wandb_setup
        from wandb.sdk.lib import wbauth

    settings = wandb_setup.singleton().settings
    try:
        found = wbauth.authenticate_session(
            host=settings.base_url, source=PROJECT, prompt=False, update_session=False
        )
        if found and verify:
            found.verify()
        problem = None if found else f"there is no key for {settings.base_url}"
    except AuthenticationError as error:
        problem = str(error)
    mode = {"dryrun": "offline", "run": "online", "shared": "online"}.get(settings.mode)
    return Account(mode or settings.mode, settings.base_url, settings.project or PROJECT, problem)


def start(module: str, *arguments: str, **options: Any) -> subprocess.Popen[str]:
    """A process for one of this package's modules, out of the reach of Ctrl-C."""
    paths = os.pathsep.join(path or str(Path.cwd()) for path in sys.path)
    environment = {"WANDB_ERROR_REPORTING": "false"} | os.environ | {"PYTHONPATH": paths}
    environment.pop("WANDB_SERVICE", None)  # It belongs to the caller's own wandb run.
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(command, env=environment, text=True, start_new_session=True, **options)


def ask(*, verify: bool = False) -> Account:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    answer, errors = start(__name__, *["verify"] * verify, **pipes).communicate()
    if not answer:
        return Account("online", "", PROJECT, f"wandb failed: {errors.strip()[-300:]}")
    return Account(*json.loads(answer))


def declared_mode(mode: str) -> str:
    """As much of the answer as is known without wandb."""
    shell = os.environ.get("WANDB_MODE")
    return shell if mode == "auto" and shell in NOT_ONLINE else mode


def require_login() -> None:
    ask().require_login()


def describe(settings: "WandbSettings") -> str:
    """For the plan of a launch."""
    if (mode := declared_mode(settings.mode)) in NOT_ONLINE:
        return mode
    account = ask()
    if account.resolve(mode) == "online":
        return f"online, project {settings.project or account.project}"
    if account.mode in NOT_ONLINE:
        return f"{account.resolve(mode)}, as wandb's own settings say"
    return f"offline, since you are not logged in ({account.problem})"


if __name__ == "__main__":
    print(json.dumps(look_up(verify="verify" in sys.argv[1:])))
    gc.freeze()  # or the exit would take wandb apart
