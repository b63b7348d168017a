"""Specific rates, and what a network makes of them."""

import gzip
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from brothwatch.cli.forecast_tables import Columns, read_runs, read_solutions
from brothwatch.cli.trajectory_table import Layout
from brothwatch_drivers.formats import read_table
from brothwatch_drivers.formats.content import Content
from brothwatch_drivers.formats.networks import read_network
from brothwatch_models.errors import InputError
from brothwatch_models.process.nutrients import Feed, Run, names, parse_roles, prepare
from brothwatch_models.process.nutrients.fluxes import Solver, sample_mean
from brothwatch_models.process.nutrients.runs import Ledger
from tests.nutrients.cultures import ROLES, network, network_file

LEU, SER, ASN = (names.AMINO_ACIDS.index(each) for each in ("leucine", "serine", "asparagine"))
RATES = np.array([0.03, 6e-4, -0.05, 0.03, 0, -0.005])


@given(st.lists(st.tuples(st.floats(0, 200), st.floats(0, 100)), min_size=4, max_size=4))
def test_constant_rates_are_found_whatever_is_fed_and_drawn(days):
    volume, cells, leucine, growth, rate = 1000.0, 1.0, 50.0, 0.02, -0.01
    values, feeds = {"volume": [(0, volume)], "vcd": [], "leucine": [], "sample_volume": []}, []
    for day, (fed, drawn) in enumerate(days):
        for name, value in {"vcd": cells, "leucine": leucine, "sample_volume": drawn}.items():
            values[name].append((24 * day, value))
        feeds.append(Feed(24.0 * day, fed, {"leucine": 80}))
        left, volume = volume - drawn, volume - drawn + fed
        cells, leucine = cells * left / volume, (leucine * left + 80 * fed) / volume
        leucine += rate * cells * np.expm1(24 * growth) / growth
        cells *= np.exp(24 * growth)
    ledger = Ledger(Run.of("B", values, feeds))
    assert ledger.growth().values == pytest.approx([growth] * 3)
    assert ledger.measured("leucine").values == pytest.approx([rate] * 3, rel=1e-4)


def test_a_volume_that_is_known_only_at_harvest_is_run_backwards():
    values = {"vcd": [(0, 1), (48, 2)], "volume": [(48, 1900)], "sample_volume": [(24, 100)]}
    feeds = [Feed(12.0, 500, {}), Feed(36.0, 500, {})]
    assert Ledger(Run.of("B", values, feeds)).totals() == pytest.approx([1, 1.5, 1.5 * 19 / 14])


@pytest.mark.parametrize("column", ["L-Lysine HCl", "Lysin"])
def test_an_amino_acid_that_a_feed_holds_under_another_name_is_not_lost(tmp_path, column):
    (path := tmp_path / "feeds.csv").write_text(f"solution,Leu,{column},Zinc\nA,3,4,5")
    with pytest.raises(InputError, match=f"is '{column}' lysine"):
        read_solutions([read_table(path)], Columns({}, [], "mM"))
    named = read_solutions([read_table(path)], Columns({"lysine": column}, [], "mM"))
    assert named == {"a": {"leucine": 3, "lysine": 4}}
    assert read_solutions([read_table(path)], Columns({}, [column], "mM")) == {"a": {"leucine": 3}}


def test_rates_of_the_public_runs_agree_with_those_derived_with_them(data):
    folder = data / "cho-fedbatch"
    columns = Columns({"volume": "volume_at_sample_ml"}, ["sheet_total_volume_ml"], "mM")
    known = read_solutions([read_table(folder / "medium_and_feed_mM.csv")], columns)
    files = [read_table(folder / each) for each in ("daily_process.csv", "metabolites_mM.csv")]
    runs = read_runs(files, known | {"base": {}, "glucose feed": {}}, Layout(*[None] * 7), columns)
    derived = pd.read_csv(folder / "derived_rates_pmol_per_cell_day.csv").query("day_from > 0")
    for code in ("leu", "ser", "ala", "asn"):
        ours = np.concatenate([24 * Ledger(r).measured(names.analyte(code)).values for r in runs])
        assert np.abs(ours - derived[code]).sum() < 0.03 * derived[code].abs().sum()


@pytest.mark.parametrize(
    ("column", "name", "factor"),
    [
        ("glc_mM", "glucose", 1),
        ("LEU_mmol_l", "leucine", 1),
        ("Glucose_g_L", "glucose", 1000 / 180.156),
        ("L-Leucine mg/L", "leucine", 1 / 131.175),
        ("vcd_1e6_per_ml", "vcd", 1),
        ("VCD_cells_per_mL", "vcd", 1e-6),
        ("volume_l", "volume", 1000),
    ],
)
def test_a_column_gives_its_analyte_and_unit(column, name, factor):
    stem, unit = names.split_suffix(column)
    assert names.analyte(stem) == name
    assert names.factor(name, unit) == pytest.approx(factor)


def test_minimum_uptake_is_what_growth_and_product_are_made_of():
    answer = Solver(network()).uptake(RATES)
    grams, product = 0.03 * 250e-3, 6e-4 / 150  # ng of cells and pmol of product, a cell and hour
    expected = [0.5 * grams + 100 * product, 0.6 * grams + 160 * product, 0.4 * grams]
    assert -answer.rates[[LEU, SER, ASN]] == pytest.approx(expected)
    assert np.isnan(answer.rates).sum() == 15
    assert answer.moved == pytest.approx(0, abs=1e-12)
    assert network().bounds.shape[1] == 14


def test_rates_that_no_flux_gives_are_moved_or_refused():
    solver = Solver(network())
    assert solver.uptake(RATES * [-1, -1, 1, 1, 1, 1]).rates[LEU] == pytest.approx(0)
    moved = solver.uptake(RATES * [1, 1, 1, 1, 1, -1]).moved
    assert moved == pytest.approx([0, 0, 0, 0, 0, -0.005], abs=1e-12)
    assert solver.uptake(RATES * [1000, 1, 1, 1, 1, 1]) is None
    assert solver.uptake(RATES).rates[LEU] == pytest.approx(Solver(network()).uptake(RATES)[0][LEU])


def test_a_warm_start_gives_the_answer_of_a_cold_one_on_a_public_network(data):
    source = read_network(Content.read(data / "network-chompact" / "CHOmpact.json.gz"))
    roles = "[reactions]\ngrowth='F142'\nglc='F105'\nlac='F107'\ngln='F114'\nglu='F115'\n"
    roles += "ala='F110'\nasn='F112'\nasp='F113'\ngly='F116'\nser='F124'\nthr='F125'"
    prepared, rng = prepare(source, parse_roles(roles)), np.random.default_rng(0)
    warm = Solver(prepared)
    for rates in RATES * rng.normal(1, 1, (15, 6)):
        cold = Solver(prepared).uptake(rates).rates
        np.testing.assert_allclose(warm.uptake(rates).rates, cold, atol=1e-10)


def test_sampling_finds_the_centre_of_a_triangle_and_lies_above_the_minimum():
    mean = sample_mean(
        sparse.csc_array([[1.0, 1, 1, -1]]), np.array([[0, 0, 0, 3], [9, 9, 9, 3.0]])
    )
    assert mean == pytest.approx([1, 1, 1, 3], abs=0.03)
    sampled, least = (
        Solver(network(m)).uptake(RATES).rates for m in ("sampling", "minimum_uptake")
    )
    assert sampled[LEU] < 1.5 * least[LEU]
    assert sampled[SER] == pytest.approx(least[SER])


def test_sbml_json_and_matlab_give_one_network(tmp_path):
    import cobra.io

    model = cobra.io.from_json(network_file().decode())
    cobra.io.write_sbml_model(model, tmp_path / "toy.xml")
    cobra.io.save_matlab_model(model, tmp_path / "toy.mat")
    files = [(tmp_path / name).read_bytes() for name in ("toy.xml", "toy.mat")]
    for content in (*files, gzip.compress(files[0]), b"\xef\xbb\xbf" + network_file()):
        read = prepare(read_network(Content.of("toy.json", content)), parse_roles(ROLES))
        assert read.model_dump() == network().model_dump()


@given(st.integers(0, 1400), st.binary(max_size=4))
def test_a_damaged_network_or_roles_file_is_read_or_refused(at, junk):
    content, text = network_file(), ROLES.encode()
    for damaged, roles in (
        (content[:at] + junk + content[at + 2 :], text),
        (content, text[: at % 150] + junk + text[at % 150 + 2 :]),
    ):
        try:
            source = read_network(Content.of("toy", damaged))
            told = prepare(source, parse_roles(roles.decode(errors="replace"))).name
        except InputError as error:
            told = str(error)
        assert "toy" in told or "roles" in told


def test_without_cobrapy_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cobra.io", None)
    with pytest.raises(InputError, match=r"brothwatch\[networks\]"):
        read_network(Content.of("toy.json", network_file()))
