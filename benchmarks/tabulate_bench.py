"""Prints a benchmark as the rows of a Markdown table, with each one's share of the limit.

Usage: tabulate_bench.py PEAK ROWS.json [OTHER.json]
PEAK is the device's float32 multiply-adds a second, such as 33.5e12. The files come from
`hotloop bench --json`. The second one's times get a column of their own.
"""

import json
import sys
from pathlib import Path
from typing import Any


def rows_of(path: str) -> dict[str, dict[str, Any]]:
    return {row["row"]: row for row in json.loads(Path(path).read_text())["results"]}


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def share_of_limit(row: dict[str, Any], peak: float) -> str:
    if row["share_of_copy"] is None and row["row"].startswith(("tiny", "first", "auto")):
        return ""
    of_copy = row["share_of_copy"] or 0
    of_peak = row["operations"] / peak / (row["ms"] / 1e3)
    return f"{of_copy:.0%} of copy" if of_copy >= of_peak else f"{of_peak:.0%} of peak"


def main(peak: str, path: str, *other_paths: str) -> None:
    others = [rows_of(it) for it in other_paths]
    for name, row in rows_of(path).items():
        cells = [name, figure(row["ms"])]
        cells += [figure(other[name]["ms"]) if name in other else "" for other in others]
        if row["peers"]:
            peer = row["peers"][0]
            cells += [f"{peer['name']} {figure(peer['ms'])}", f"{figure(peer['speed_up'])}x"]
        else:
            cells += ["", ""]
        target = (row["target"] or "").replace(" the fastest peer", "").replace("of a ", "of ")
        cells.append(f"**{target}**" if row["target_met"] is False else target)
        cells += [share_of_limit(row, float(peak)), f"{row['error']:.0e}".replace("e-0", "e-")]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
