"""Makes the Markdown tables of the manual from recordings.

A page asks for a table with a line `<!-- table: WORDS -->`, and the table ends at `<!-- end -->`.
WORDS are `headline`, `hardware`, `auto`, `sweep DEVICE`, or `DEVICE GLOB ...` for some rows.
"""

import fnmatch
import math
import re
from collections.abc import Sequence

import recordings
from recordings import Recording, Row

Recordings = dict[str, Recording]  # by the kind of device

HEADLINE = {
    "cuda": [
        *("filter-3x3", "filter-7x7", "filter-31x31", "filter-gaussian-nearest"),
        *("volume-7x7x7", "median-5x5", "median-15x15"),
        *("cdist-canberra", "cdist-euclidean", "gradient-canberra", "knn-canberra"),
        *("knn-768", "knn-points", "user-chisquare", "add-int32"),
    ],
    "cpu": [
        *("filter-3x3", "filter-31x31", "filter-rgb-gaussian-1", "median-5x5"),
        *("cdist-canberra", "cdist-euclidean", "knn-128", "user-chisquare"),
    ],
}
_TABLE = re.compile(r"^(<!-- table: ([^\n]*?) -->\n).*?^(<!-- end -->)$", re.MULTILINE | re.DOTALL)
_DEVICES = {"cuda": "CUDA", "opencl": "OpenCL", "cpu": "CPU"}
_LIBRARIES = {
    "numpy": "NumPy",
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "cv2": "OpenCV",
    "PIL": "Pillow",
    "torch": "PyTorch",
    "cupy": "CuPy",
    "pykeops": "KeOps",
    "faiss": "FAISS",
    "flashlib": "FlashLib",
    "numba": "Numba",
}


def _rounded(number: float) -> float:
    return float(f"{number:.3g}")


def _figure(number: float) -> str:
    return f"{_rounded(number):,.0f}" if _rounded(number) >= 100 else f"{number:#.3g}"


def duration(ms: float) -> str:
    return f"{_figure(ms)} ms" if ms >= 0.1 else f"{_figure(ms * 1e3)} µs"


def ratio(row: Row, peer: Row) -> float:
    """The peer's time over hotloop's, both as the tables round them."""
    return _rounded(peer["ms"]) / _rounded(row["ms"])


def ratio_text(value: float) -> str:
    return f"{value:.2f}x" if round(value, 2) < 10 else f"{_figure(value)}x"


def fastest_peer(row: Row) -> Row | None:
    """Another library if one was timed, and otherwise another of hotloop's own calls."""
    peers: list[Row] = row["peers"]
    return min(peers, key=lambda it: (it["name"].startswith("hotloop"), it["ms"]), default=None)


def _markdown(header: Sequence[str], lines: Sequence[Sequence[str]], notes: Sequence[str]) -> str:
    text = [f"| {' | '.join(cells)} |" for cells in (header, *lines)]
    text.insert(1, "|---" * len(header) + "|")
    return "\n\n".join(["\n".join(text)] * bool(lines) + list(notes))


def _select(found: Recordings, kind: str, globs: Sequence[str]) -> tuple[list[Row], list[str]]:
    """The recorded rows that match, and notes on the rows and peers that were not timed."""
    if kind not in found:
        return [], [f"There is no recording for {_DEVICES[kind]}."]
    if found[kind]["quick"]:
        raise ValueError(f"the newest recording for {kind} was made with --quick")
    recorded, names = recordings.rows_of(found[kind]), []
    for glob in globs:
        if not (matches := fnmatch.filter([*recorded, *found[kind]["missing"]], glob)):
            raise ValueError(f"{kind} has no row that matches {glob}")
        names += [name for name in matches if name not in names]
    rows = [recorded[name] for name in names if name in recorded]
    if wrong := [row["row"] for row in rows if not recordings.is_right(row)]:
        raise ValueError(f"these results on {kind} are wrong: {', '.join(wrong)}")

    notes = []
    if absent := [f"`{name}`" for name in names if name not in recorded]:
        listed = ", ".join(absent) if len(absent) <= 8 else f"{len(absent)} of these rows"
        notes.append(f"Not recorded on {_DEVICES[kind]}: {listed}.")
    if skipped := sorted({peer for row in rows for peer in row["skipped_peers"]}):
        listed = ", ".join(skipped)
        notes.append(f"Peers that could not be run for some jobs on {_DEVICES[kind]}: {listed}.")
    return rows, notes


def _peer_cells(row: Row) -> list[str]:
    peer = fastest_peer(row)
    if peer is None:
        return ["None", "", ""]
    text = ratio_text(value := ratio(row, peer))
    return [peer["name"], duration(peer["ms"]), text if round(value, 2) >= 1 else f"**{text}**"]


def _rows_table(found: Recordings, kind: str, globs: Sequence[str]) -> str:
    rows, notes = _select(found, kind, globs)
    header = ["Job", _DEVICES[kind], "Fastest peer", "Its time", "Ratio", "Error"]
    lines = [
        [row["work"], duration(row["ms"]), *_peer_cells(row), _error(row["error"])] for row in rows
    ]
    recalls = [(fastest_peer(row) or {}).get("recall") for row in rows]
    if any(it is not None for it in recalls):
        header.insert(4, "Its recall")
        for cells, recall in zip(lines, recalls, strict=True):
            cells.insert(4, "" if recall is None else _percent(recall))
    on_noise = [[it for it in row["peers"] if it["name"] == "hotloop, on noise"] for row in rows]
    if any(on_noise):
        header.append("hotloop on noise")
        for cells, peers in zip(lines, on_noise, strict=True):
            cells.append(duration(peers[0]["ms"]) if peers else "not timed")
    if kind == "cuda" and rows and (opencl := _on_opencl(found, rows)):
        header.append("OpenCL")
        for cells, row in zip(lines, rows, strict=True):
            cells.append(opencl.get(row["row"], "not timed"))
    return _markdown(header, lines, notes)


def _percent(share: float) -> str:
    """Rounded down, so that only a perfect share reads 100%."""
    return "100%" if share == 1 else f"{math.floor(share * 1e4) / 100:.2f}%"


def _error(error: float) -> str:
    return f"{error:.0e}".replace("e-0", "e-") if error else "0"


def _on_opencl(found: Recordings, rows: list[Row]) -> dict[str, str]:
    """The times of these CUDA rows through the same card's OpenCL driver."""
    if "opencl" not in found or found["opencl"]["model"] != found["cuda"]["model"]:
        return {}
    recorded = recordings.rows_of(found["opencl"])
    timed, _ = _select(found, "opencl", [row["row"] for row in rows if row["row"] in recorded])
    return {row["row"]: duration(row["ms"]) for row in timed}


def short_name(recording: Recording) -> str:
    if not recording["is_gpu"]:
        return f"{recording['cpu_threads']} CPU cores"
    return str(recording["model"].removeprefix("NVIDIA ").split()[0])


def _headline(found: Recordings) -> str:
    lines, notes = [], []
    for kind, names in HEADLINE.items():
        rows, absent = _select(found, kind, names)
        for row in rows:
            device = short_name(found[kind])
            lines.append([device, row["work"], duration(row["ms"]), *_peer_cells(row)])
        notes += absent
    return _markdown(
        ["Device", "Job", "hotloop", "Fastest peer", "Its time", "Ratio"], lines, notes
    )


def _hardware(found: Recordings) -> str:
    lines = []
    for kind in filter(found.__contains__, _DEVICES):
        it = found[kind]
        host = f"{it['cpu_threads']} threads of {it['processor']}"
        hardware = f"{it['model']}, with {host}" if it["is_gpu"] else f"{host} ({it['model']})"
        versions = [f"{_LIBRARIES[name]} {number}" for name, number in it["peer_versions"].items()]
        software = ", ".join([f"hotloop {it['version']}", *versions])
        lines.append([_DEVICES[kind], hardware, software, it["date"]])
    notes = [] if lines else ["There are no recordings."]
    return _markdown(["Device", "Hardware", "Software", "Date"], lines, notes)


def _automatic(found: Recordings) -> str:
    """A line for each job and a column for each side, since the rows are auto-JOB-SIDE."""
    rows, notes = _select(found, "cuda", ["auto-*"])
    cells: dict[str, dict[int, str]] = {}
    for row in rows:
        _, job, side = row["row"].split("-")
        over_best = row["ms"] / min(peer["ms"] for peer in row["peers"])
        device = _DEVICES[row["chosen_device"].partition(":")[0]]
        cells.setdefault(job, {})[int(side)] = f"{device}, {over_best:.2f}"
    sides = sorted({side for line in cells.values() for side in line})
    lines = [[job, *(line.get(side, "not timed") for side in sides)] for job, line in cells.items()]
    return _markdown(["Job", *map(str, sides)], lines, notes)


def _sweep(found: Recordings, kind: str) -> str:
    if notes := _select(found, kind, [])[1]:
        return notes[0]
    lines = []
    for it in recordings.sweep_of(found[kind]):
        methods = ("direct", "separable", "fft")
        times = [duration(it["ms"][name]) if name in it["ms"] else "not timed" for name in methods]
        choices = [
            f"{it[name]['method']}, {it[name]['over_best']:.2f}"
            for name in ("auto", "auto, rank one")
        ]
        lines.append([" x ".join(map(str, it["size"])), *times, *choices])
    header = [f"Filter on {_DEVICES[kind]}", "direct", "separable", "fft", "auto", "auto, rank one"]
    return _markdown(
        header, lines, [] if lines else [f"Not recorded on {_DEVICES[kind]}: `sweep`."]
    )


def table(found: Recordings, words: Sequence[str]) -> str:
    match words:
        case ["headline"]:
            return _headline(found)
        case ["hardware"]:
            return _hardware(found)
        case ["auto"]:
            return _automatic(found)
        case ["sweep", kind]:
            return _sweep(found, kind)
        case [kind, *globs] if globs:
            return _rows_table(found, kind, globs)
    raise ValueError(f"there is no table '{' '.join(words)}'")


def filled(page: str, found: Recordings) -> str:
    """The page's text, with every table made again."""
    if page.count("<!-- table:") != len(_TABLE.findall(page)):
        raise ValueError("a table has no line <!-- end -->")
    return _TABLE.sub(lambda it: f"{it[1]}\n{table(found, it[2].split())}\n\n{it[3]}", page)
