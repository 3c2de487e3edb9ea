"""Measures one row: the time and the error of hotloop and of each peer."""

import dataclasses
import fnmatch
import statistics
from typing import Any

import hotloop as hl
from hotloop import _devices
from hotloop._bench import distance_peers, filter_peers, first_call, search_peers, timing
from hotloop._bench.calls import Automatic
from hotloop._bench.distances import Distances
from hotloop._bench.filters import Filter
from hotloop._bench.timing import Contender, Record
from hotloop._bench.work import Peers, Work


@dataclasses.dataclass
class PeerResult:
    name: str
    ms: float
    error: float
    speed_up: float  # of hotloop over this peer, as the median of each round's ratio
    share: float  # of the job that it was timed on; `ms` is for one whole job
    recall: float | None = None  # of a search


@dataclasses.dataclass
class Result:
    row: str
    work: str
    ms: float
    error: float
    error_bound: float
    copy_gb_per_s: float | None
    share_of_copy: float | None  # the time to copy as many bytes as the row moves, over hotloop's
    peers: list[PeerResult]  # the fastest first
    skipped_peers: dict[str, str]  # the reason for each
    chosen_device: str | None  # if the call names none

    @property
    def is_right(self) -> bool:
        return self.error <= self.error_bound


def _peers_of(work: Work, device: hl.Device) -> Peers:
    own = work.own_peers(device)
    if not own and isinstance(work, Distances):
        return distance_peers.candidates(work, device) | search_peers.candidates(work, device)
    if not own and isinstance(work, Filter):
        return filter_peers.candidates(work, device)
    return own


def _result_of(contender: Contender) -> Any:
    made, fetch = contender.call(), contender.fetch
    if not contender.is_checked:
        return None
    return contender.convert(tuple(map(fetch, made)) if isinstance(made, tuple) else fetch(made))


def _error(work: Work, contender: Contender, result: Any) -> float:
    if not contender.is_checked:
        return 0
    if isinstance(work, Filter):
        return work.error(result, with_border=not contender.pads_with_zeros)
    return work.error(result)


def _check_and_time(
    work: Work, device: hl.Device, peers: Peers, quick: bool
) -> tuple[list[Record], list[float] | None, dict[str, str]]:
    """The records of hotloop and its peers, a copy's times, and why any peer did not run."""
    contenders, skipped = [work.ours(device)], {}
    exact = _result_of(contenders[0])
    errors = [_error(work, contenders[0], exact)]
    recalls: list[float | None] = [None]
    for name, set_up in peers.items():
        try:
            peer = set_up()
            result = _result_of(peer)
            recall = work.recall(result, exact) if peer.is_checked else None
            errors.append(_error(work, peer, result))
            recalls.append(recall)
            contenders.append(peer)
        except ModuleNotFoundError as error:
            skipped[name] = f"{error.name} is not installed"
        except Exception as error:  # A peer's failure is reported, and is no reason to stop.
            skipped[name] = f"{type(error).__name__}: {error}".splitlines()[0]

    ours, *found = contenders
    copy = [it] if (it := work.copy(device)) else []
    home = _devices.find("cpu") if work.on_host else device
    briefly = quick or isinstance(work, Automatic)
    times = timing.interleave([ours, *copy, *found], home, len(found), briefly)
    copy_seconds = times.pop(1) if copy else None
    records = [
        Record(it.name, seconds, error, it.share, recall)
        for it, seconds, error, recall in zip(contenders, times, errors, recalls, strict=True)
    ]
    return records, copy_seconds, skipped


def measure(row: str, work: Work, device: hl.Device, peer_glob: str, quick: bool) -> Result:
    """Times `work` beside the peers whose names match `peer_glob`."""
    copy: list[float] | None = None
    skipped: dict[str, str] = {}
    if isinstance(work, first_call.FirstCall | first_call.FirstFormula):
        ours, *others = first_call.records(work, device, peer_glob, quick)
    else:
        every = _peers_of(work, device)
        wanted = {name: every[name] for name in fnmatch.filter(every, peer_glob)}
        (ours, *others), copy, skipped = _check_and_time(work, device, wanted, quick)

    def speed_up(times: list[float]) -> float:
        return statistics.median(
            theirs / mine for theirs, mine in zip(times, ours.seconds, strict=False)
        )

    peers = [
        PeerResult(it.name, it.ms, it.error, speed_up(it.seconds), it.share, it.recall)
        for it in others
    ]
    return Result(
        row=row,
        work=work.description,
        ms=ours.ms,
        error=ours.error,
        error_bound=work.error_bound,
        copy_gb_per_s=work.bytes_moved / statistics.median(copy) / 1e9 if copy else None,
        share_of_copy=speed_up(copy) if copy else None,
        peers=sorted(peers, key=lambda peer: peer.ms),
        skipped_peers=skipped,
        chosen_device=work.chosen_device() if isinstance(work, Automatic) else None,
    )
