"""The gradients of a batch of distances are those of a loop over its entries."""

import numpy as np
import pytest

from support.torch_reference import each_device, normal, torch

ht = pytest.importorskip("hotloop.torch")

CALLS = {
    "cdist": lambda x, y, metric: ht.cdist(x, y, metric),
    "pdist": lambda x, _, metric: ht.pdist(x, metric),
    "knn": lambda x, y, metric: ht.knn(x, y, 3, metric)[0],
    "knn of others": lambda x, y, metric: ht.knn(x, y, 3, metric, exclude_self=True)[0],
}


@each_device
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("metric", ["braycurtis", "cosine", "euclidean"])
@pytest.mark.parametrize("batches", [((3,), (3,)), ((3,), ()), ((), (5,)), ((2, 1), (3,))], ids=str)
def test_a_batch_has_the_gradients_of_a_loop(device, rng, call, metric, batches):
    x, y = normal(rng, (*batches[0], 9, 10), device), normal(rng, (*batches[1], 12, 10), device)
    result = CALLS[call](x, y, metric)
    batch = batches[0] if call == "pdist" else np.broadcast_shapes(*batches)
    others = x if call == "pdist" else y
    entries = zip(
        *(it.expand(*batch, -1, -1).reshape(-1, *it.shape[-2:]) for it in (x, others)), strict=True
    )
    looped = torch.stack([CALLS[call](*entry, metric) for entry in entries]).view(result.shape)
    torch.testing.assert_close(result, looped)
    upstream, inputs = normal(rng, result.shape, device), (x, others)
    torch.testing.assert_close(
        *(torch.autograd.grad(it, inputs, upstream) for it in (result, looped))
    )


@each_device
def test_the_operators_describe_their_batches(device, rng):
    x, y = normal(rng, (2, 1, 5, 3), device), normal(rng, (3, 6, 3), device)
    rest, operators = ("euclidean", None, None, None, None), torch.ops.hotloop
    checks = ("test_schema", "test_autograd_registration", "test_faketensor")
    for operator, arguments in [
        (operators.cdist, (x, y, *rest)),
        (operators.pdist, (x, *rest)),
        (operators.knn, (x, y, 2, *rest, True)),
    ]:
        assert set(torch.library.opcheck(operator, arguments, test_utils=checks).values()) == {
            "SUCCESS"
        }
