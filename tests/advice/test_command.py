"""`advice predict` gives what the service advises."""

import csv
import io

import pytest
from typer.testing import CliRunner

from brothwatch.cli import app
from brothwatch_models.advice import Advice
from brothwatch_models.errors import InputError
from brothwatch_models.model_file import dump_model
from tests.service.conftest import api, model, sqlite_url, start  # noqa: F401
from tests.service.harness import at
from tests.service.test_advice import FEED, HOLD, advising, measure


def predict(folder, table, *options):
    (folder / "advice.json").write_bytes(dump_model(Advice.from_json(HOLD)))
    (folder / "table.csv").write_text(table)
    words = ["advice", "predict", str(folder / "advice.json"), str(folder / "table.csv"), *options]
    printed = CliRunner().invoke(app, words, catch_exceptions=False).stdout
    return list(csv.DictReader(io.StringIO(printed)))


def test_table_gives_the_live_advice_with_its_feeds_samples_and_qualities(api, model, tmp_path):  # noqa: F811
    advising(api, model)
    lines, live = ["time,glucose (mg/L),glucose_quality,pumped_ml,shot (L),lab"], []
    for hour in range(14):
        api.set_clock(now := 3600 * hour)
        lab, shot = {4: 3.2, 7: ">6", 10: 2.9}.get(hour, ""), 0.002 * (hour == 2)
        if hour:
            pumped = {"time": at(now - 3600), "ended_at": at(now), "amount": 4, "unit": "mL"}
            api.post("/batches/B1/notes", **pumped, **FEED)
        if lab:
            api.post("/batches/B1/samples", time=at(now), values={"glucose": lab})
        result = measure(api, now, quality="uncertain" if hour == 5 else "good")
        if shot:
            api.post("/batches/B1/notes", time=at(now), amount=shot, unit="L", **FEED)
        read = result["predictions"]["glucose"]
        lines.append(
            f"{at(now)},{1000 * read['value']},{read['quality']},{4 * bool(hour)},{shot},{lab}"
        )
        live.append(result["advice"]["feed_rate"])
    options = ("--feed=pumped_ml", "--bolus=shot", "--sample=glucose=lab")
    rows = predict(tmp_path, "\n".join([*lines, lines[-1]]), *options)
    assert [each["reason"] for each in rows] == ["".join(each["reasons"]) for each in live]
    rates = [float(each["feed_rate"]) if each["feed_rate"] else None for each in rows]
    assert rates == pytest.approx([each["value"] for each in live])
    assert [hour for hour, rate in enumerate(rates) if rate is None] == [5, 7, 8, 9]


@pytest.mark.parametrize(
    ("table", "option", "cause"),
    [
        ("time,sugar\n0,3", "--json", "no column 'glucose'"),
        ("time,glucose,feed\n0,3,1", "--feed=feed", "is in no unit"),
        ("time,glucose,feed (mL)\n0,3,-1", "--feed=feed", "line 2"),
        ("time,glucose (%)\n0,3", "--json", "cannot be had in"),
        ("time,glucose,glucose_quality\n0,3,fine", "--json", "'fine'"),
        ("time,glucose\n0,3", "--sample=lactate=glucose", "use 'glucose'"),
    ],
)
def test_mistake_is_named(tmp_path, table, option, cause):
    with pytest.raises(InputError, match=cause):
        predict(tmp_path, table, option)
