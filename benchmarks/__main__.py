"""Run the named parts, or all that need no GPU, and write their tables to outputs/."""

import sys
from pathlib import Path

from benchmarks import envs, housekeeping, ideas, replay, tables, training, tuning
from rl_sweeps.report.tables import Table

PARTS = {
    "atari": training.atari,
    "classic": training.classic,
    "variants": training.variants,
    "parts": ideas.own_parts,
    "methods": ideas.methods,
    "release": ideas.against_the_release,
    "envs": envs.everything,
    "tabular": training.tabular,
    "blackjack": tables.blackjack,
    "tuning": tuning.rows,
    "overheads": housekeeping.overheads,
    "housekeeping": housekeeping.everything,
    "replay": replay.full_buffer,  # Last: a child's peak memory starts from its parent's.
}


def main(names):
    known = PARTS | {"gpu": training.gpu}
    if unknown := set(names) - set(known):
        sys.exit(f"Unknown part {', '.join(unknown)}. Choose from: {', '.join(known)}.")
    for name in names or PARTS:
        rows = []
        for row in known[name]():
            print(f"[{name}] {next(iter(row.values()))}", file=sys.stderr, flush=True)
            rows.append(row)
        columns = list(dict.fromkeys(column for row in rows for column in row))
        table = Table(columns, [[row.get(column) for column in columns] for row in rows]).markdown()
        Path(f"outputs/bench-{name}.md").write_text(table)
        print(f"\n{table}", flush=True)


main(sys.argv[1:])
