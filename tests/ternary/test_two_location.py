import pytest

from neurolcs.ternary.two_location import RULES, rewards, simulate

TABLE_1 = {
    "0:0:0": 1000, "1:0:0": 0, "#:0:0": 500,
    "0:0:1": 0, "1:0:1": 1000, "#:0:1": 500,
    "0:0:#": 1000, "1:0:#": 1000, "#:0:#": 1000,
    "0:1:0": 0, "1:1:0": 1000, "#:1:0": 500,
    "0:1:1": 1000, "1:1:1": 0, "#:1:1": 500,
    "0:1:#": 0, "1:1:#": 0, "#:1:#": 0,
}  # fmt: skip


def test_table_1():
    assert rewards() == TABLE_1


@pytest.mark.parametrize("system", ["mcsl", "ycsl"])
def test_only_the_accurate_rules_survive(system):
    final = dict(zip(RULES, simulate(system, 6000).numerosity[-1].tolist(), strict=True))
    assert {rule for rule in RULES if final[rule] > 0.5} == {
        rule for rule in RULES if TABLE_1[rule] == 1000
    }
    assert sum(final.values()) == pytest.approx(400)
    assert final["0:1:1"] == pytest.approx(109.1, abs=3)


def test_an_unknown_system_is_refused():
    with pytest.raises(ValueError, match="'mcsl' or 'ycsl'"):
        simulate("xcs")
