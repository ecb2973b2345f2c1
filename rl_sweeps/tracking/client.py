"""A run as W&B sees it. The wandb package is imported only when a run is really opened."""

import json
import netrc
import os
import shutil
import uuid
import zlib
from contextlib import suppress
from typing import Any
from urllib.parse import urlparse

from rl_sweeps.errors import UserError
from rl_sweeps.labels import choices, env_label, method_name
from rl_sweeps.runs.folder import METRICS, POLICY_PICTURE, VIDEO, RunFolder, atomic_file

CONNECT_SECONDS = 30
UNSENT = "wandb-unsent.txt"
BULKY_RESULTS = ("policy", "eval_returns", "versions", "warnings", "format_version")


def is_logged_in() -> bool:
    """Found as wandb finds it, but with no prompt. The key itself is never read out of place."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    server = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, netrc.NetrcParseError):
        return server in netrc.netrc(os.environ.get("NETRC")).hosts
    return False


def require_login() -> None:
    if not is_logged_in():
        raise UserError("You are not logged in to W&B. Run `wandb login`, or set WANDB_API_KEY.")


def resolve_mode(mode: str) -> str:
    if mode != "auto":
        return mode
    if os.environ.get("WANDB_MODE") in ("offline", "disabled"):
        return os.environ["WANDB_MODE"]
    return "online" if is_logged_in() else "offline"


def _run_id(folder: RunFolder) -> str:
    """Kept in the folder: a resumed run stays one W&B run, and a retrained one becomes another."""
    path = folder / "wandb" / "id"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        with atomic_file(path) as file:
            file.write(uuid.uuid4().hex[:16].encode())
    return path.read_text()


class WandbRun:
    """Row n of `metrics.jsonl` is W&B's step n, so what the server lacks is always a tail."""

    def __init__(self, folder: RunFolder, mode: Any) -> None:
        import wandb

        self._folder, self._rows_read, self._bytes_read = folder, 0, 0
        settings, run_id = folder.settings(), _run_id(folder)
        if mode == "offline":  # W&B cannot append offline, so an earlier attempt is replaced whole.
            for earlier in (folder / "wandb").glob("offline-run-*"):
                shutil.rmtree(earlier)
        stem = folder.path.resolve().name.rpartition("-seed")[0]
        sweep = settings["sweep"] or ""
        names = {"method": method_name(settings), "env_name": env_label(settings)}
        self._run = wandb.init(
            id=run_id,
            resume="allow" if mode == "online" else None,
            reinit="create_new",
            mode=mode,
            dir=folder.path,
            project=settings["wandb"]["project"],
            entity=settings["wandb"]["entity"],
            name=f"{names['env_name']} {names['method']} seed {settings['seed']}",
            group=f"{stem}-{zlib.crc32(sweep.encode()) % 16**4:04x}",
            config=settings | names | choices(settings),
            settings=wandb.Settings(
                silent=True,
                console="off",
                init_timeout=CONNECT_SECONDS,
                # The run folder has the versions and the hardware, and these slow every start.
                x_disable_meta=True,
                x_disable_stats=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
                disable_git=True,
                save_code=False,
            ),
        )
        self._run.define_metric("*", step_metric="env_steps")
        self._rows_on_server = self._run.step if self._run.resumed else 0

    def send_new_rows(self) -> None:
        with (self._folder / METRICS).open("rb") as metrics:
            metrics.seek(self._bytes_read)
            for line in metrics:
                if not line.endswith(b"\n"):  # It is being written, or was torn by a kill.
                    break
                self._log({k: v for k, v in json.loads(line).items() if v is not None})
                self._bytes_read += len(line)

    def _log(self, row: dict[str, Any]) -> None:
        if self._rows_read >= self._rows_on_server:
            self._run.log(row, step=self._rows_read, commit=True)
        self._rows_read += 1

    def finish(self) -> None:
        import wandb

        self.send_new_rows()
        result = self._folder.result() or {}
        kinds = (("policy_map", POLICY_PICTURE, wandb.Image), ("video", VIDEO, _gif))
        if result.get("status") == "finished" and (
            media := {
                key: wrap(str(self._folder / name))
                for key, name, wrap in kinds
                if (self._folder / name).exists()
            }
        ):
            self._log(media)
        summary = {k: v for k, v in result.items() if k not in BULKY_RESULTS and v is not None}
        self._run.summary.update(summary)
        self._run.finish(exit_code=int(result.get("status") == "failed"))
        (self._folder / UNSENT).unlink(missing_ok=True)


def _gif(path: str) -> Any:
    import wandb

    return wandb.Video(path, format="gif")
