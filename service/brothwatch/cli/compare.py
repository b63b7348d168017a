"""`brothwatch compare`: several ways to calibrate, on the same rows and folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brothwatch.cli import calibrate
from brothwatch.cli.files import check_report, write_atomically
from brothwatch.cli.output import printable, progress_bar, results
from brothwatch.cli.row_options import ReferencesFile, RowOptions, with_row_options
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch_drivers.formats import Spectra
    from brothwatch_models.calibration import Calibration, Progress
    from brothwatch_models.comparison import Contender, Entry

app = typer.Typer(help="Compare ways to calibrate.", no_args_is_help=True, rich_markup_mode=None)

_BATCHES, _TARGETS = 16, ["glucose", "lactate", "vcd", "ammonium"]

_SpectraFile = Annotated[Path | None, typer.Argument(metavar="SPECTRA", help="As for `calibrate`.")]
_Simulated = Annotated[
    bool, typer.Option("--simulated", help="Use 16 simulated CHO batches; the last is the test.")
]
_Targets = Annotated[
    list[str] | None,
    typer.Option("--target", metavar="NAME", help="A column to predict. May be repeated."),
]
_Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For whatever draws at random.")]
_RecipeFile = Annotated[
    Path | None, typer.Option("--recipe", metavar="FILE", help="The parts that all share.")
]
_Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write the comparison as a web page.")
]
_Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


@app.command()
@with_row_options
def selection(
    spectra_file: _SpectraFile = None,
    references_file: ReferencesFile = None,
    *,
    simulated: _Simulated = False,
    targets: _Targets = None,
    chains: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            metavar="KIND[+KIND]",
            help="Compare this method or chain, and not the usual ones. May be repeated.",
        ),
    ] = None,
    seed: _Seed = 0,
    recipe_file: _RecipeFile = None,
    options: RowOptions,
    report: _Report = None,
    as_json: _Json = False,
) -> None:
    """Compare regions, six methods of variable selection and their chains."""
    from brothwatch_models.comparison import contenders, study

    files = _Files(spectra_file, references_file, recipe_file, report)
    run = _Comparison(files, simulated, targets, options, seed)
    axis, rows = run.spectra.axis, run.rows
    with progress_bar("Comparing") as show:
        found = run.fit(
            contenders(axis, run.plans, run.units, chains=chains or (), seed=seed), show
        )
        train, tested = rows.references_of(rows.train), rows.references_of(rows.test)
        summaries = {
            name: study(entries, run.spectra.values, train[name], tested[name]).summary()
            for name, entries in found.items()
        }
    if report:
        from brothwatch.reports.selection import selection_report

        page = selection_report(summaries, axis, run.source, seed)
        write_atomically(report, page.encode(errors="replace"))
    advice = "RMSECV is from outer folds. Own folds chose the variables, and flatter them."
    run.tell(summaries, advice, as_json)


@app.command()
@with_row_options
def regressions(
    spectra_file: _SpectraFile = None,
    references_file: ReferencesFile = None,
    *,
    simulated: _Simulated = False,
    targets: _Targets = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--kind", metavar="KIND", help="Compare PLS with this one, not all. May be repeated."
        ),
    ] = None,
    seed: _Seed = 0,
    recipe_file: _RecipeFile = None,
    options: RowOptions,
    report: _Report = None,
    as_json: _Json = False,
) -> None:
    """Compare PLS with the other kinds of regression."""
    from brothwatch_models.comparison import kind_contenders, kind_study

    def wants_history(spectra: "Spectra") -> bool:
        if kinds:
            return "luedeking_piret" in kinds
        return bool(spectra.rows.find("batch") and spectra.rows.find("time"))

    files = _Files(spectra_file, references_file, recipe_file, report)
    run = _Comparison(files, simulated, targets, options, seed, wants_history)
    axis = run.spectra.axis
    with progress_bar("Comparing") as show:
        found = run.fit(
            kind_contenders(axis, run.plans, run.units, kinds=kinds or (), seed=seed), show
        )
    summaries = {name: kind_study(entries) for name, entries in found.items()}
    if report:
        from brothwatch.reports.regressions import regressions_report

        page = regressions_report(summaries, found, run.passed_over, axis, run.source, seed)
        write_atomically(report, page.encode(errors="replace"))
    advice = "RMSECV is from outer folds. Keep PLS unless a gain is larger than its 95% margin, ±."
    run.tell(summaries, advice, as_json)


@dataclass(frozen=True)
class _Files:
    spectra: Path | None
    references: Path | None
    recipe: Path | None
    report: Path | None


class _Comparison:
    """The rows of a comparison, read once for all its contenders."""

    def __init__(
        self,
        files: _Files,
        simulated: bool,
        targets: Sequence[str] | None,
        options: RowOptions,
        seed: int,
        wants_history: Callable[["Spectra"], bool] = lambda spectra: False,
    ) -> None:
        from brothwatch_drivers.formats import read_spectra

        if simulated == bool(files.spectra):
            raise InputError("give either a file of SPECTRA or --simulated")
        if files.spectra and not targets:
            raise InputError("there is nothing to predict: name a column with --target")
        if files.report:
            inputs = [files.spectra, files.references, files.recipe, options.feeds, options.draws]
            check_report(files.report, inputs)
        given = calibrate.read_recipe(files.recipe) if files.recipe else None
        if files.spectra:
            self.spectra = read_spectra(files.spectra, date_order=options.date_order)
        else:
            self.spectra = _simulated()
            options = replace(options, test=options.test or [f"B{_BATCHES}"])
        self.source = files.spectra.name if files.spectra else self.spectra.rows.source
        self.rows = calibrate.read_rows(
            self.spectra,
            files.references,
            given,
            targets or _TARGETS,
            options,
            as_history=wants_history(self.spectra),
        )
        recipe = calibrate.with_units(given, self.rows)
        self.plans = {name: recipe.plan(name, self.spectra.axis) for name in self.rows.references}
        self.units = {name: recipe.unit(name) for name in self.plans}
        self.passed_over: dict[str, str] = {}
        self._options, self._about = options, {"simulated": simulated, "seed": seed}

    def fit(self, field: Sequence["Contender"], progress: "Progress") -> dict[str, list["Entry"]]:
        from brothwatch_models.comparison import compare
        from brothwatch_models.preprocessing import Dark
        from brothwatch_models.recipe import Recipe

        spectra, folds = self.spectra, self._options.fold_count()

        def fit(recipe: Recipe, progress: "Progress") -> "Calibration":
            nonlocal spectra
            model = calibrate.fit_rows(spectra, self.rows, recipe, folds, progress=progress)
            # Dark readings that no step uses are remarked on once.
            if not any(Dark() in plan.steps for plan in self.plans.values()):
                spectra = replace(spectra, dark=None)
            return model

        reasons: dict[str, str] = {}
        found = compare(field, fit, progress, reasons)
        path = self.spectra.rows.source
        self.passed_over = {name: text.replace(path, self.source) for name, text in reasons.items()}
        return found

    def tell(self, summaries: Mapping[str, Mapping[str, Any]], advice: str, as_json: bool) -> None:
        import orjson

        from brothwatch.cli.comparison_view import tables

        with results():
            if as_json:
                about = {"notes": self.rows.notes, "not_fitted": self.passed_over}
                print(orjson.dumps({"targets": summaries} | self._about | about).decode())
                return
            print(f"{self.source}; {self.spectra.axis}\n", *tables(summaries), sep="\n")
            for name, reason in self.passed_over.items():
                print(printable(f"{name} was not fitted: {reason}."))
            print(advice)


def _simulated() -> "Spectra":
    """A sample a day from each batch, in turn before and after the feed."""
    import numpy as np

    from brothwatch_drivers.formats import Spectra, Table
    from brothwatch_drivers.simulators.cho import AXIS, UNITS, simulate_batch

    spectra, columns = [], {name: list[str]() for name in ("batch", *_TARGETS)}
    for number in range(1, _BATCHES + 1):
        batch = simulate_batch(number)
        last = len(batch.sample_rows) - 1
        daily = [0, *(at + (at // 2 + number) % 2 for at in range(1, last, 2)), last]
        spectra.append(batch.spectra[batch.sample_rows[daily]])
        columns["batch"] += [f"B{number}"] * len(daily)
        for name in _TARGETS:
            columns[name] += map(repr, batch.samples[name][daily].tolist())
    lines = range(len(columns["batch"]))
    table = Table(f"{_BATCHES} simulated CHO batches", columns, lines, units=UNITS)
    return Spectra(AXIS, np.vstack(spectra), table)
