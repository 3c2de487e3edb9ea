"""Makes every table and chart of the manual again, from the newest recordings in results/."""

import argparse
import sys
from pathlib import Path

import charts
import recordings
import tables

ROOT = Path(__file__).parents[1]
CHARTS = ("docs/speed.svg", "docs/filter-size.svg")


def new_pages(root: Path, found: tables.Recordings) -> dict[Path, str]:
    """The text of each page whose tables do not match the recordings."""
    pages = {}
    for path in (root / "README.md", *sorted(root.glob("docs/*.md"))):
        old = path.read_text(encoding="utf-8")
        try:
            new = tables.filled(old, found)
        except ValueError as error:
            raise ValueError(f"{path.name}: {error}") from None
        if new != old:
            pages[path] = new
    return pages


def out_of_date(root: Path, found: tables.Recordings) -> list[Path]:
    digest = recordings.digest(found).encode()
    charts = [root / name for name in CHARTS]
    stale = [it for it in charts if not it.exists() or digest not in it.read_bytes()]
    return [*new_pages(root, found), *stale]


def update(root: Path, found: tables.Recordings) -> None:
    for path, text in new_pages(root, found).items():
        path.write_text(text, encoding="utf-8")
    charts.draw(found, *(root / name for name in CHARTS))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    found = recordings.newest()
    try:
        stale = out_of_date(ROOT, found)
    except ValueError as error:
        sys.exit(str(error))
    update(ROOT, found)
    print("Updated:", ", ".join(str(it.relative_to(ROOT)) for it in stale) or "nothing")


if __name__ == "__main__":
    main()
