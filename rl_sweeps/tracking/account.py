"""What wandb itself makes of the user's login and settings. No question needs a network.

Importing wandb is slow, starts a thread and fixes its settings for good, so launchers and learners
never do. They ask through a process of its own: `python -m rl_sweeps.tracking.account`.
"""

import gc
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rl_sweeps.errors import UserError
from rl_sweeps.interpreter import importing

if TYPE_CHECKING:
    from rl_sweeps.config.wandb import WandbSettings

PROJECT = "rl-sweeps"
ANSWER = ".wandb-account"  # in a sweep's folder, while it is launched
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
    environment["OPENBLAS_NUM_THREADS"] = "1"  # Others would spin as wandb imports numpy.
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


@contextmanager
def overheard(sweep: Path) -> Iterator[Callable[[], Account | None]]:
    """What the sweep's uploaders find, once one has. Asking as well would import wandb again."""
    path = sweep.absolute() / ANSWER
    with suppress(OSError):
        path.write_text("")

    def heard() -> Account | None:
        with suppress(OSError, ValueError):
            return Account(*json.loads(path.read_text()))
        return None

    try:
        yield heard
    finally:
        path.unlink(missing_ok=True)


def tell_launcher(sweep: Path, account: Account) -> None:
    with suppress(OSError), (sweep / ANSWER).open("r+") as file:  # It exists if one listens.
        json.dump(account, file)


def is_needed(settings: "WandbSettings") -> bool:
    """Whether only wandb can say what such a run does."""
    return declared_mode(settings.mode) not in NOT_ONLINE


def describe(settings: "WandbSettings", account: Account | None = None) -> str:
    """For the plan of a launch."""
    mode = declared_mode(settings.mode)
    if not is_needed(settings):
        return mode
    account = account or ask()
    if account.resolve(mode) == "online":
        return f"online, project {settings.project or account.project}"
    if account.mode in NOT_ONLINE:
        return f"{account.resolve(mode)}, as wandb's own settings say"
    return f"offline, since you are not logged in ({account.problem})"


if __name__ == "__main__":
    print(json.dumps(look_up(verify="verify" in sys.argv[1:])))
    gc.freeze()  # or the exit would take wandb apart
