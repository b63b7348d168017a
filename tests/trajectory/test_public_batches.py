import pytest

from benchmarks import trajectory_public as public
from brothwatch_models.trajectory import check_batch, fit_trajectory


@pytest.fixture(scope="module")
def checked(data):
    found = {}
    for name in [*public.MAIN, public.ABOVE_25]:
        own = public.load(data, name)
        model = fit_trajectory(own.axis, own.good)
        found[name] = own, model.summary(), {b.id: check_batch(model, b) for b in own.faulty}
    return found


def test_the_blog_s_scores_and_limits_equal_scikit_learn_s(data):
    found, train, _ = public.blog_split(data)
    model = fit_trajectory(found.axis, train, components=2)
    assert public.scikit_learn_gap(model, train) < 1e-9
    alarm = check_batch(model, found.faulty[0]).first("tunnel")
    assert (found.faulty[0].id, alarm.time) == ("S1_syn_020", 4)
    assert alarm.contributions[0]["variable"] == "acetate_mM"


def test_few_good_batches_are_flagged_and_most_faults_found(checked):
    flagged = good = found = 0
    for own, summary, faulty in map(checked.get, public.MAIN):
        flagged, good = flagged + summary["backtest"]["deviation"], good + len(own.good)
        firsts = {name: each.first("deviation") for name, each in faulty.items()}
        found += sum(alarm.time >= own.onsets[name] for name, alarm in firsts.items() if alarm)
    assert flagged / good <= 0.06
    assert found >= 20


def test_even_references_find_every_penicillin_fault(checked):
    own, _, faulty = checked[public.ABOVE_25]
    times = dict(zip(faulty, public.alarm_times(faulty.values(), "deviation"), strict=True))
    assert (len(own.good), len(times)) == (16, 8)
    assert all(times[name][-1] >= onset for name, onset in own.onsets.items())
    # Run 102 has a temperature upset of its own, long before its fault is injected.
    assert [name for name, onset in own.onsets.items() if times[name][0] < onset] == ["102"]


def test_alarms_name_the_known_variables(checked):
    alarm = checked["dupont-polymerisation"][2]["49"].first("deviation")
    assert 57 <= alarm.time <= 59
    assert alarm.contributions[0]["variable"] in "TempC-1 Flow-2 Press-2 TempH-1 Press-3"
    for name in ("testb5", "testb6"):
        alarm = checked["yeast-mvbatch"][2][name].first("deviation")
        assert alarm.contributions[0]["variable"] == "biomass"


def test_scores_alone_forecast_the_blog_s_titers_no_worse_than_their_mean(data):
    found, train, test = public.blog_split(data)
    model = fit_trajectory(found.axis, train, components=2)
    errors, mean = public.outcome_errors(data, model, train, test, [])
    for error, inside in errors.values():
        assert error < 1.05 * mean
        assert inside >= 9
