"""`rl-sweeps sync`: give W&B whatever it lacks, from the run folders."""

import sys
from pathlib import Path

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import METRICS, find_runs
from rl_sweeps.tracking.account import look_up
from rl_sweeps.tracking.client import WandbRun


def sync(path: Path) -> int:
    folders = [folder for folder in find_runs(path) if (folder / METRICS).exists()]
    account = look_up()
    account.require_login()
    from wandb.errors import Error as WandbError

    sent = failed = 0
    for folder in folders:
        try:
            mode = account.resolve(folder.settings()["wandb"]["mode"])
            if folder.is_running() and mode == "online":
                continue  # Its own process is uploading it.
            folder.result()  # Damage is better found before the upload starts.
            (run := WandbRun(folder, "online")).finish()
            if run.was_deleted:
                print(f"{folder.path} had been deleted in W&B, so it is a new run there.")
            sent += 1
        except (UserError, ValueError, WandbError) as error:
            if isinstance(error, WandbError) and look_up(verify=True).problem:
                raise UserError(
                    f"W&B failed after {sent} runs: {error}\nRun this again to go on."
                ) from error
            print(f"Skipped {folder.path}: {error}", file=sys.stderr)
            failed += 1
    print(f"Synced {sent} runs.")
    return int(failed > 0)
