"""A run as W&B sees it. The wandb package is imported only when a run is really opened."""

import json
import shutil
import uuid
from typing import Any

from rl_sweeps.runs.folder import METRICS, POLICY_PICTURE, VIDEO, RunFolder, atomic_file
from rl_sweeps.tracking.account import look_up
from rl_sweeps.tracking.naming import SECTION_OF, X_AXIS, as_logged, description

CONNECT_SECONDS = 30
UNSENT = "wandb-unsent.txt"
BULKY_RESULTS = ("policy", "eval_returns", "versions", "warnings", "format_version")
DELETED = "previously created and deleted"  # in W&B's refusal of an id


def _run_id(folder: RunFolder) -> str:
    """Kept in the folder: a resumed run stays one W&B run, and a retrained one becomes another."""
    path = folder / "wandb" / "id"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        with atomic_file(path) as file:
            file.write(uuid.uuid4().hex[:16].encode())
    return path.read_text()


def _open(folder: RunFolder, mode: Any) -> Any:
    import wandb

    about = description(folder)
    chosen = about["config"]["wandb"]
    return wandb.init(
        id=_run_id(folder),
        resume="allow" if mode == "online" else None,
        reinit="create_new",
        mode=mode,
        dir=folder.path,
        project=chosen["project"] or look_up().project,
        entity=chosen["entity"],
        settings=wandb.Settings(
            silent=True,
            console="off",
            init_timeout=CONNECT_SECONDS,
            # By default even the refusal of a deleted run's id is retried until that timeout.
            x_graphql_retry_max=2,
            # The run folder has the versions and the hardware, and these slow every start.
            x_disable_meta=True,
            x_disable_stats=True,
            x_disable_machine_info=True,
            x_save_requirements=False,
            disable_git=True,
            save_code=False,
        ),
        **about,
    )


class WandbRun:
    """Row n of `metrics.jsonl` is W&B's step n, so what the server lacks is always a tail."""

    def __init__(self, folder: RunFolder, mode: str) -> None:
        from wandb.errors import Error as WandbError

        self._folder, self._rows_read, self._bytes_read = folder, 0, 0
        self.was_deleted = False
        if mode == "offline":  # W&B cannot append offline, so an earlier attempt is replaced whole.
            for earlier in (folder / "wandb").glob("offline-run-*"):
                shutil.rmtree(earlier)
        try:
            self._run = _open(folder, mode)
        except WandbError as error:
            if DELETED not in str(error):
                raise
            (folder / "wandb" / "id").unlink()
            self._run, self.was_deleted = _open(folder, mode), True
        self._run.define_metric("*", step_metric=X_AXIS)
        for metric in SECTION_OF:  # Each is plotted in its section.
            self._run.define_metric(metric, step_metric=X_AXIS, hidden=True)
        self._rows_on_server = self._run.step if self._run.resumed else 0

    def send_new_rows(self) -> None:
        with (self._folder / METRICS).open("rb") as metrics:
            metrics.seek(self._bytes_read)
            for line in metrics:
                if not line.endswith(b"\n"):  # It is being written, or was torn by a kill.
                    break
                self._log(as_logged(json.loads(line)))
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
