"""Each metric as array code: the benchmark's reference in NumPy, and a peer in PyTorch."""

from typing import Any

BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
REAL = (
    "braycurtis",
    "canberra",
    "chebyshev",
    "cityblock",
    "correlation",
    "cosine",
    "euclidean",
    "jensenshannon",
    "mahalanobis",
    "minkowski",
    "seuclidean",
    "sqeuclidean",
)
METRICS = tuple(sorted([*BOOLEAN, *REAL, "hamming"]))


def _boolean(metric: str, x: Any, y: Any) -> Any:
    both, only_x, only_y = (x * y).sum(-1), (x > y).sum(-1), (x < y).sum(-1)
    total, differ = x.shape[-1], only_x + only_y
    return {
        "dice": differ / (2 * both + differ),
        "jaccard": differ / (both + differ),
        "rogerstanimoto": 2 * differ / (total + differ),
        "russellrao": 1 - both / total,
        "sokalsneath": 2 * differ / (both + 2 * differ),
        "yule": 2 * only_x * only_y / (both * (total - both - differ) + only_x * only_y),
    }[metric]


def distances(xp: Any, metric: str, x: Any, y: Any, parameters: dict[str, Any]) -> Any:
    """The distances over the last axis, with no special values. `xp` is `numpy` or `torch`."""
    match metric:
        case "braycurtis":
            return abs(x - y).sum(-1) / abs(x + y).sum(-1)
        case "canberra":
            size = abs(x) + abs(y)
            return (abs(x - y) / xp.where(size == 0, 1, size)).sum(-1)
        case "chebyshev":
            return xp.amax(abs(x - y), -1)
        case "chisquare":
            return ((x - y) ** 2 / (x + y)).sum(-1)
        case "cityblock":
            return abs(x - y).sum(-1)
        case "correlation":
            return distances(xp, "cosine", x - x.mean(-1)[..., None], y - y.mean(-1)[..., None], {})
        case "cosine":
            return 1 - (x * y).sum(-1) / xp.sqrt((x * x).sum(-1) * (y * y).sum(-1))
        case "euclidean":
            return xp.sqrt(((x - y) ** 2).sum(-1))
        case "hamming":
            return (x != y).sum(-1) / x.shape[-1]
        case "jensenshannon":
            x, y = x / x.sum(-1)[..., None], y / y.sum(-1)[..., None]
            first, second = (it * xp.log(xp.where(it > 0, 2 * it / (x + y), 1)) for it in (x, y))
            return xp.sqrt((first + second).sum(-1) / 2)
        case "mahalanobis":
            return xp.sqrt(((x - y) @ parameters["VI"] * (x - y)).sum(-1))
        case "minkowski":
            return (abs(x - y) ** parameters["p"]).sum(-1) ** (1 / parameters["p"])
        case "neg_inner_product":
            return -(x * y).sum(-1)
        case "seuclidean":
            return xp.sqrt(((x - y) ** 2 / parameters["V"]).sum(-1))
        case "sqeuclidean":
            return ((x - y) ** 2).sum(-1)
    return _boolean(metric, x, y)
