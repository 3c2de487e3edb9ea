"""Files that users saved with version 0.1.0 must open in every later version.

The files in stored/ were written by commit fda3f3f. Never make them again: add new ones.
"""

import pickle
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hotloop._io.tables import Options, read_table
from support import output_of

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def transformer():
    """A fitted KNeighborsTransformer, from pickle.dump."""
    pytest.importorskip("sklearn")
    return pickle.loads((STORED / "transformer.pickle").read_bytes())


@pytest.fixture
def layer(torch):
    """A weighted PairedDistances, from torch.save, which names the class by its module."""
    return torch.load(STORED / "paired_distances.pt", weights_only=False)


def test_a_pickled_transformer_finds_the_same_neighbour(transformer):
    distances, indices = transformer.kneighbors([[40, 2]])
    assert_allclose(distances, [[3 / 7]], rtol=1e-12)
    assert_array_equal(indices, [[2]])


def test_a_pickled_transformer_has_all_the_state_of_a_new_one(transformer):
    from hotloop.sklearn import KNeighborsTransformer

    new = KNeighborsTransformer(n_neighbors=1, metric="canberra").fit([[1, 2], [3, 4], [5, 6]])
    assert type(transformer) is KNeighborsTransformer
    assert transformer.get_params() == new.get_params()
    assert [name for name in vars(new) if not hasattr(transformer, name)] == []
    graph = transformer.transform([[40, 2]])
    assert (graph.shape, graph.nnz) == ((1, 3), 2)
    assert graph[0, 2] == pytest.approx(3 / 7, rel=1e-12)


def test_a_saved_layer_gives_the_same_distance(torch, layer):
    x, y = torch.tensor([[[0, 0]], [[3, 4]]], dtype=torch.float64)
    assert layer(x, y).tolist() == [11]


def test_a_saved_layer_has_all_the_state_of_a_new_one(layer):
    from hotloop.torch import PairedDistances

    new = PairedDistances("cityblock", w=[0.0, 0.0])
    assert type(layer) is PairedDistances
    assert [name for name in vars(new) if not hasattr(layer, name)] == []
    assert repr(layer) == repr(new)
    new.load_state_dict(layer.state_dict())
    assert new.w.tolist() == [1, 2]


def test_a_saved_matrix_reads_back_with_the_names_that_it_protected_from_spreadsheets():
    """`hotloop cdist -o` put an apostrophe before each name."""
    table = read_table(STORED / "distances.csv", Options())
    assert table.row_names == table.column_names == ["SEPT2", "007", "=A1"]
    assert_array_equal(table.values, [[0, 3, 7], [3, 0, 4], [7, 4, 0]])


def test_a_saved_matrix_is_a_table_for_the_command_line():
    options = "--metric", "chebyshev", "--exact-names"
    printed = output_of(
        sys.executable, "-m", "hotloop", "cdist", STORED / "distances.csv", *options
    )
    assert printed == ",SEPT2,007,=A1\nSEPT2,0.0,3.0,7.0\n007,3.0,0.0,4.0\n=A1,7.0,4.0,0.0\n"
