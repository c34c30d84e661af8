"""Scores, curves and the two analyses, against closed forms and plain versions."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simulators.schedules import (
    Markov,
    Neighbours,
    RandomDiary,
    compare,
    compare_states,
    diaries_from_table,
    duration_regression,
    energy_score,
    regression,
)
from simulators.schedules.scores import l2_loss


def habits(count, seed, tilt=0.0):
    """Each person has their own taste for b over c after a; `tilt` raises it in Wyoming."""
    rng, rows = np.random.default_rng(seed), []
    for person in range(count):
        state = "WY" if person % 2 else "NY"
        taste = rng.choice([0.05, 0.95]) + tilt * (state == "WY")
        day = [step for _ in range(6) for step in ("a", "b" if rng.random() < taste else "c")]
        minutes = 1 + rng.multinomial(1440 - 12, rng.dirichlet(np.ones(12)))
        traits = state, rng.integers(20, 80), rng.choice(["male", "female"]), rng.uniform(1, 3)
        rows += [(person, *episode, *traits) for episode in zip(day, minutes, strict=True)]
    columns = ["person", "activity", "minutes", "state", "age", "sex", "weight"]
    return diaries_from_table(pd.DataFrame(rows, columns=columns))


def test_the_energy_score_is_unbiased_and_proper_where_l2_is_not():
    rng = np.random.default_rng(0)
    truth, honest = rng.normal(size=(20_000, 1)), rng.normal(size=(2, 20_000, 1))
    score = energy_score(honest, truth)
    assert score.mean() == pytest.approx(1 / np.sqrt(np.pi), abs=4.5 * stats.sem(score))
    assert energy_score(0 * honest, truth).mean() > score.mean()
    assert l2_loss(0 * honest, truth).mean() < l2_loss(honest, truth).mean()


def test_time_of_day_matches_a_minute_by_minute_count():
    diaries = habits(20, 0)
    grid = np.repeat(diaries.days.activity, diaries.days.minutes).reshape(20, 1440)
    plain = np.average(np.eye(3)[grid], axis=0, weights=diaries.weights)
    np.testing.assert_allclose(diaries.days.time_of_day(diaries.weights), plain, atol=1e-12)


def test_scores_worked_out_by_hand():
    rows = [(0, "a", 1440, 1), (1, "a", 720, 3), (1, "b", 720, 3)]
    both = diaries_from_table(pd.DataFrame(rows, columns=["id", "activity", "minutes", "weight"]))
    scores = compare({"first": RandomDiary().fit(both[:1])}, both).scores.loc["first"]
    l2 = 0.75 * 720 * np.sqrt(2)
    expected = {"l1": 1080, "l2": l2, "energy": l2, "chain_length": 0.75, "time_of_day": 0.375}
    assert scores[list(expected)].to_dict() == pytest.approx(expected)


def test_curves_and_their_plots():
    train, test = habits(90, 0).split(0.4)
    generators = {"near": Neighbours(), "untimed": Markov(durations=None)}
    result = compare({name: g.fit(train) for name, g in generators.items()}, test, draws=2)
    assert result.scores["energy"].isna().to_dict() == {"near": False, "untimed": True}
    curve = result.age_curves.query("generator == 'observed' and sex == 'male' and activity == 'b'")
    men = test[test.people["sex"] == "male"]
    weights = men.weights * stats.norm.pdf(men.people["age"], curve["age"].iloc[3], 4)
    plain = np.average(men.days.totals()[:, 1], weights=weights)
    assert curve["minutes"].iloc[3] == pytest.approx(plain)
    drawn = result.plot_age_curves("b").lines
    assert any(np.array_equal(line.get_ydata(), curve["minutes"]) for line in drawn)
    for ax in (result.plot_chain_lengths(), result.plot_time_of_day("a"), result.plot_smoothing()):
        assert "near" in ax.get_legend_handles_labels()[1]
    assert len(result.plot_scores().patches) == 1
    with pytest.raises(ValueError, match="no activity 'z'"):
        result.plot_time_of_day("z")
    plt.close("all")


@pytest.mark.parametrize(("blank", "curves"), [("sex", {"all"}), ("age", set())])
def test_a_feature_that_nobody_has_does_not_stop_a_comparison(blank, curves):
    diaries = habits(10, 0)
    diaries = replace(diaries, people=diaries.people.assign(**{blank: np.nan}))
    result = compare({"any": RandomDiary().fit(diaries)}, diaries, draws=2)
    assert set(result.age_curves.get("sex", [])) == curves


def test_the_energy_score_broadcasts_nothing():
    with pytest.raises(ValueError, match=r"\(2, 3, 4\) and truth \(3, 1\)"):
        energy_score(np.zeros((2, 3, 4)), np.zeros((3, 1)))


def test_the_state_test_keeps_its_level_where_the_textbook_one_does_not():
    diaries, rng, tests = habits(60, 0), np.random.default_rng(0), []
    for seed in range(60):
        people = diaries.people.assign(state=rng.choice(["NY", "WY"], 60))
        tests.append(compare_states(replace(diaries, people=people), permutations=39, seed=seed))
    limit = stats.binom.ppf(0.999, 60, 0.05)
    assert sum(test.p_value <= 0.05 for test in tests) <= limit
    assert sum(test.transitions["adjusted_p"].min() <= 0.05 for test in tests) <= limit
    assert sum(test.textbook_p <= 0.05 for test in tests) > limit


def test_the_state_test_finds_a_real_difference():
    diaries = habits(200, 0, tilt=0.8)
    test = compare_states(diaries, "Wyoming", "ny", permutations=199)
    row = test.transitions.loc["a", "b"]
    assert test.p_value <= 0.01 and row["adjusted_p"] <= 0.01 and row["WY"] > row["NY"]
    table = [
        diaries[diaries.people["state"] == s].days.counts()[:, 1:].sum(0) for s in ("WY", "NY")
    ]
    textbook = stats.chi2_contingency(table, correction=False).pvalue
    assert np.log([row["textbook_p"], test.textbook_p]) == pytest.approx(np.log(textbook))


def test_the_duration_regression_matches_a_plain_one(monkeypatch):
    monkeypatch.setattr(regression, "BLOCK", 7)
    diaries = habits(40, 0).select(["age"])
    frame = diaries.days.to_frame()
    now = pd.get_dummies(frame["activity"], dtype=float)
    parts = [now, now.mul(frame["minutes"], axis=0)]
    before = [part.groupby(frame["person"]).cumsum() - part for part in parts]
    clock, age = (frame["elapsed"] + 240) % 1440, diaries.people["age"].repeat(12)
    # Activities alternate, so the count of c follows from those of a and b.
    x = np.c_[np.ones(480), now[["b", "c"]], clock, before[0][["a", "b"]], before[1], age]
    root = np.sqrt(diaries.episode_weights)
    x, y = x * root[:, None], frame["minutes"].to_numpy() * root
    estimate = np.linalg.lstsq(x, y)[0]
    influence = (np.linalg.pinv(x) * (y - x @ estimate)).reshape(10, 40, 12).sum(axis=2)
    error = np.sqrt((influence**2).sum(axis=1) * 40 / 39 * 479 / 470)
    table = duration_regression(diaries)
    assert "episodes_so_far=c" not in table.index
    np.testing.assert_allclose(table[["estimate", "error"]], np.c_[estimate, error], rtol=1e-6)
