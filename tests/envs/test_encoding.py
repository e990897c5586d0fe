import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete

from neurolcs.envs.encoding import Encoding


@pytest.mark.parametrize(
    ("space", "n_bits"),
    [
        (Discrete(1), 1),
        (Discrete(500, start=-7), 9),
        (Discrete(2**40), 40),
        (MultiDiscrete([5]), 5),
        (MultiDiscrete([[2, 3], [4, 1]], start=[[0, -1], [5, 0]]), 10),
        (MultiBinary([3, 30]), 90),
    ],
)
def test_observations_round_trip(space, n_bits):
    space.seed(0)
    observations, encoding = np.array([space.sample() for _ in range(40)]), Encoding.of(space)
    bits = encoding.encode(observations)
    assert bits.shape == (40, n_bits)
    assert np.array_equal(encoding.decode(bits), observations)
    assert np.array_equal(encoding.encode(bits), bits)


def test_bits_that_spell_no_value_decode_to_one_below_the_lowest():
    assert Encoding.of(Discrete(5, start=1)).decode(np.int8([[1, 1, 1], [1, 0, 0]])).tolist() == [
        0,
        5,
    ]
    assert Encoding.of(MultiDiscrete([2, 2])).decode(np.int8([[1, 1, 0, 1]])).tolist() == [[-1, 1]]


def test_a_value_outside_the_space_is_named():
    with pytest.raises(ValueError, match="from 0 to 2; row 1 has 3"):
        Encoding.of(MultiDiscrete([5, 3])).encode(np.array([[4, 2], [4, 3]]))
