from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from planner.errors import ModelError
from planner.tflite import read_model
from tests.planner.tflite.samples import block_sparse, edited
from tests.support.environment import peer
from tests.support.models import constant, single, tensor


def densifying(weights):
    return single("DENSIFY", [weights], tensor(weights.shape))


def random_sparse(rng):
    """Random outer order, formats and blocks. Every stored value is different, so a misplaced one shows."""
    rank = int(rng.integers(1, 5))
    outer = rng.integers(1, 4, rank)
    blocked = np.flatnonzero(rng.random(rank) < 0.5)
    blocks = rng.integers(1, 4, len(blocked))
    order = rng.permutation(rank)
    levels, count = [], 1
    for extent in outer[order]:
        if rng.random() < 0.5:
            levels.append({"format": 0, "dense_size": extent})
            count *= extent
        else:
            rows = [np.sort(rng.permutation(extent)[: rng.integers(1, extent + 1)]) for _ in range(count)]
            segments = np.cumsum([0, *map(len, rows)])
            levels.append({"format": 1, "array_segments": segments, "array_indices": np.concatenate(rows)})
            count = segments[-1]
    levels += [{"format": 0, "dense_size": size} for size in blocks]
    outer[blocked] *= blocks
    sparsity = {"traversal_order": [*order, *range(rank, len(levels))], "block_map": blocked, "dim_metadata": levels}
    return constant(np.arange(1, outer.prod() + 1, dtype=np.float32).reshape(outer), sparsity=sparsity)


@pytest.mark.parametrize("seed", range(40))
def test_densifies_as_the_peer_does(seed):
    content = densifying(random_sparse(np.random.default_rng(seed)))
    ((expected,),) = peer("litert").run(content, [[]])
    np.testing.assert_array_equal(read_model(content).graphs[0].tensors[1].data, expected)


def test_sparsity_has_the_peers_form():
    content = densifying(block_sparse())
    expected = Interpreter(model_content=content).get_tensor_details()[1]["sparsity_parameters"]
    found = read_model(content).graphs[0].tensors[1]
    np.testing.assert_equal(found.sparsity, expected)
    np.testing.assert_array_equal(found.data, block_sparse().data)


def test_a_matrix_of_zeros_stores_nothing():
    levels = [{"format": 0, "dense_size": 4}, {"format": 1, "array_segments": [0] * 5, "array_indices": []}]
    weights = replace(block_sparse(), sparsity={"traversal_order": [0, 1], "block_map": [], "dim_metadata": levels})
    assert read_model(densifying(weights)).graphs[0].tensors[1].data.tolist() == [[0] * 6] * 4


@pytest.mark.parametrize(
    ("part", "fields", "message"),
    [
        (lambda t: t, {"shape": [2**14, 2**13]}, "when dense are past the limit"),
        (lambda t: t, {"shape": [4, 7]}, "do not divide"),
        (lambda t: t.sparsity, {"traversalOrder": [0, 0, 2, 3]}, "not a permutation"),
        (lambda t: t.sparsity.dimMetadata[1].arrayIndices, {"values": [2, 0]}, "outside its shape"),
        (lambda t: t.sparsity.dimMetadata[1].arraySegments, {"values": [0, 3, 2]}, "do not fit"),
    ],
)
def test_damage_is_named(part, fields, message):
    content = edited(densifying(block_sparse()), lambda tree: part(tree.subgraphs[0].tensors[1]), **fields)
    with pytest.raises(ModelError, match=message):
        read_model(content)
