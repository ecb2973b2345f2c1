"""`rl-sweeps sync`: give W&B whatever it lacks, from the run folders."""

import sys
from pathlib import Path

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import METRICS, find_runs
from rl_sweeps.tracking.client import WandbRun, require_login, resolve_mode


def sync(path: Path) -> int:
    folders = [folder for folder in find_runs(path) if (folder / METRICS).exists()]
    require_login()
    from wandb.errors import Error as WandbError

    sent = failed = 0
    for folder in folders:
        try:
            if folder.is_running() and resolve_mode(folder.settings()["wandb"]["mode"]) == "online":
                continue  # Its own process is uploading it.
            folder.result()  # Damage is better found before the upload starts.
            WandbRun(folder, "online").finish()
            sent += 1
        except (UserError, ValueError) as error:
            print(f"Skipped {folder.path}: {error}", file=sys.stderr)
            failed += 1
        except WandbError as error:
            raise UserError(
                f"W&B failed after {sent} runs: {error}\nRun this again to go on."
            ) from error
    print(f"Synced {sent} runs.")
    return int(failed > 0)
