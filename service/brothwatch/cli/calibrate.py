"""`brothwatch calibrate`: fit a calibration to spectra and their references."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from brothwatch.cli.files import check_output, check_report, read_limited, write_atomically
from brothwatch.cli.output import remark, results
from brothwatch.cli.row_options import ReferencesFile, RowOptions, with_row_options
from brothwatch.cli.sample_options import sample_options, time_options
from brothwatch_models.errors import InputError

if TYPE_CHECKING:
    from brothwatch.cli.calibration_rows import CalibrationRows
    from brothwatch_drivers.formats import Spectra
    from brothwatch_models.calibration import Budget, Calibration, Progress
    from brothwatch_models.recipe import Recipe

_MAX_RECIPE_BYTES = 1_000_000


@with_row_options
def calibrate(
    spectra_file: Annotated[
        Path, typer.Argument(metavar="SPECTRA", help="A table, an instrument's file, or a folder.")
    ],
    references_file: ReferencesFile = None,
    *,
    targets: Annotated[
        list[str],
        typer.Option("--target", metavar="NAME", help="A column to predict. May be repeated."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    recipe_file: Annotated[
        Path | None,
        typer.Option(
            "--recipe",
            metavar="FILE",
            help="Steps, selection, regression and units, in TOML. Without it, a search.",
        ),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="The time for searching. By default 45, for up to six targets."
        ),
    ] = None,
    options: RowOptions,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the validation as a web page.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Fit and cross-validate a calibration, and write its model file."""
    import orjson

    from brothwatch.cli.calibration_source import source
    from brothwatch.cli.calibration_view import overview
    from brothwatch.cli.output import progress_bar
    from brothwatch_drivers.formats import read_spectra
    from brothwatch_models.calibration import Budget
    from brothwatch_models.model_file import dump_model, model_id

    allowed = Budget(time.monotonic, budget)
    inputs = [spectra_file, references_file, recipe_file, options.feeds, options.draws]
    check_output(output, inputs)
    if report:
        check_report(report, [*inputs, output])
    recipe = read_recipe(recipe_file) if recipe_file else None
    spectra = read_spectra(spectra_file, date_order=options.date_order)
    rows = read_rows(spectra, references_file, recipe, targets, options)
    recipe = with_units(recipe, rows)
    with progress_bar("Calibrating") as progress:
        model = fit_rows(spectra, rows, recipe, options.fold_count(), allowed, progress)
    if budget and not any(target.recipe.search for target in model.targets.values()):
        remark("--budget limits only a search, and the recipe asks for none.")
    written = {"target": targets, **options.as_written()}
    model = model.with_source(source(spectra, rows, [spectra_file, references_file], written))
    content = dump_model(model)
    write_atomically(output, content)
    if report:
        from brothwatch.reports import calibration_report

        page = calibration_report(model, f"Validation of model {model_id(content)}")
        write_atomically(report, page.encode(errors="replace"))
    if as_json:
        for name, target in model.targets.items():
            for note in target.validation.notes:
                remark(f"{name}: {note}.")
    with results():
        if as_json:
            about = {"model": model_id(content), "pairing": rows.pairing, "notes": rows.notes}
            print(orjson.dumps(model.summary() | about).decode())
        else:
            print(*overview(model, rows), sep="\n")
            print(f"\nWrote model {model_id(content)} to {output}")


def read_rows(
    spectra: "Spectra",
    references_file: Path | None,
    recipe: "Recipe | None",
    targets: Sequence[str],
    options: RowOptions,
    *,
    as_history: bool = False,
) -> "CalibrationRows":
    """The rows to fit and to test, with remarks on them.

    With `as_history`, spectra without a reference are expected, as if the recipe looked back.
    """
    from brothwatch.cli.calibration_rows import choose_rows
    from brothwatch.cli.references import read_references
    from brothwatch_models.preprocessing import LookBack

    names = [name.strip() for name in targets]
    if recipe:
        _remark_on_targets(recipe, names)
    plans = [recipe.plan(name, spectra.axis) for name in names] if recipe else []
    told = sample_options(
        options.timezone,
        options.date_order,
        options.delay,
        options.draws,
        options.units,
        options.rename,
        options.only,
    )
    timing = time_options(told, options.by_time, options.tolerance, options.feeds, options.at_feed)
    references, remarks = read_references(references_file, spectra.rows, names, told, timing.insist)
    rows = choose_rows(
        spectra.rows,
        references,
        targets=targets,
        group=options.group,
        test=options.test or [],
        exclude=options.exclude or [],
        looks_back=as_history or any(isinstance(s, LookBack) for p in plans for s in p.all_steps),
        by_time=timing,
        weights=[plan.weights for plan in plans if plan.weights],
        units={name: recipe.unit(name) for name in names} if recipe else None,
    )
    rows.notes[:0] = remarks
    for note in rows.notes:
        remark(note)
    return rows


def read_recipe(path: Path) -> "Recipe":
    """The recipe in a file, whose name is in any error."""
    from brothwatch_models.recipe import parse_recipe

    content = read_limited(path, _MAX_RECIPE_BYTES, "a recipe")
    try:
        return parse_recipe(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _remark_on_targets(recipe: "Recipe", names: Sequence[str]) -> None:
    """A recipe may cover more targets than are fitted, but a misspelt one loses its steps."""
    spare = [f"[targets.{name}]" for name in recipe.targets if name not in names]
    for name in names:
        if spare and name not in recipe.targets:
            remark(f"The recipe has no [targets.{name}], and does not use {', '.join(spare)}.")


def with_units(recipe: "Recipe | None", rows: "CalibrationRows") -> "Recipe":
    """The recipe, with the unit from a column such as `glucose (g/L)` where it gives none."""
    from brothwatch_models.recipe import Recipe, Search, TargetRecipe

    recipe = recipe or Recipe(search=Search())
    if recipe == Recipe():  # Centring only; units alone would ask for a search.
        recipe = Recipe(steps=())
    targets = dict(recipe.targets)
    for name, unit in rows.units.items():
        if unit and recipe.unit(name) not in (None, unit):
            remark(
                f"{name} is in {unit} by its column, but the recipe's {recipe.unit(name)} is used."
            )
        elif unit and name.casefold() not in (key.casefold() for key in targets if key != name):
            targets[name] = targets.get(name, TargetRecipe()).model_copy(update={"unit": unit})
    return recipe.model_copy(update={"targets": targets})


def fit_rows(
    spectra: "Spectra",
    rows: "CalibrationRows",
    recipe: "Recipe",
    folds: int | Literal["loo"],
    budget: "Budget | None" = None,
    progress: "Progress" = lambda share, text: None,
) -> "Calibration":
    """Every spectrum is handed over, as one with no reference may still be looked back on."""
    from brothwatch.cli.calibration_batches import BatchOrder, batch_order
    from brothwatch_models import calibration
    from brothwatch_models.preprocessing import Dark, LookBack

    steps = [s for name in rows.references for s in recipe.plan(name, spectra.axis).all_steps]
    order = BatchOrder()
    if back := [step for step in steps if isinstance(step, LookBack)]:
        timed = any(step.timed for step in back)
        what = "luedeking_piret" if timed else f"the {back[0].kind} step"
        if rows.batches is None or (not spectra.rows.find("batch") and "" in rows.batches):
            raise InputError(
                f"{what} starts anew in each batch, but {spectra.rows.source} has no "
                "batches: add a `batch` column, or name the batch of every spectrum in the "
                "references, with blanks for the values that were not measured"
            )
        order = batch_order(spectra.rows, rows.batches, timed)
    dark = spectra.dark if Dark() in steps else None
    if dark is None and spectra.dark is not None:
        remark('The spectra come with dark readings. To subtract them, add kind = "dark" first.')
    model = calibration.calibrate(
        spectra.axis,
        spectra.values,
        rows.references_of(rows.train),
        recipe=recipe,
        groups=rows.groups,
        folds=folds,
        row_ids=rows.ids,
        grouping=rows.group_column,
        dark=dark,
        batches=order.batches,
        times=order.times,
        settings=spectra.settings,
        weights=rows.weights,
        budget=budget or calibration.Budget(time.monotonic),
        progress=progress,
    )
    if not len(rows.test):
        return model
    return model.with_test(
        spectra.values,
        rows.references_of(rows.test),
        rows.ids,
        dark,
        batches=order.batches,
        times=order.times,
        groups=rows.groups,
        settings=spectra.settings,
    )
