// A batch on paper. It is read once, and says when.

import { h } from "../../lib/dom.js";
import { timeAxis } from "../../lib/figures.js";
import * as format from "../../lib/format.js";
import { user } from "../../lib/session.js";
import { button, facts, table, time } from "../../lib/widgets.js";
import { withUnit } from "../models/figures.js";
import { Gallery } from "../parts/gallery.js";
import { distinct } from "../parts/inputs.js";
import { backTo } from "../parts/navigation.js";
import { entered } from "../parts/pairs.js";
import { alarmTable, alarmsOf } from "./alarms.js";
import { noteColumns } from "./notes.js";
import { ageAt, batchFacts, figures, markText, routeOf, stateOf } from "./parts.js";
import { changeTable, scoredByTable } from "./record.js";
import { KEY, annotations, chartOf, ordered, rangeOf, titleOf } from "./series.js";

const POINTS = 600;
const ANALYTES_A_TABLE = 6;
const section = (title, ...content) => h("section", h("h2", title), content);
const listing = (title, rows, render) => section(title, rows.length ? render(rows) : h("p.muted", "None."));

// Thinning keeps both ends, the extremes and the worst quality, so these figures are exact.
function valueTable(series) {
  const figure = (pick) => (each) => format.number(pick(each.value), 4);
  const extreme = (pick) => figure((values) => pick(...values.filter((each) => each != null)));
  return table([
    ["Value", (each) => [titleOf(each), each.instrument && h("span.muted", ` ${each.instrument}`)]],
    ["Unit", (each) => each.unit],
    ["First", figure((values) => values[0]), "number"],
    ["Last", figure((values) => values.at(-1)), "number"],
    ["Lowest", extreme(Math.min), "number"],
    ["Highest", extreme(Math.max), "number"],
    ["Results", (each) => each.count, "number"],
    ["Worst quality", (each) => ["bad", "uncertain"].find((level) => each.quality.includes(level)) ?? "good"],
  ], series);
}

/** A sample's values as text, by their names with their units. */
function readings({ values, bounds, units }) {
  const title = (name) => withUnit(name, Object.hasOwn(units, name) && units[name]);
  return new Map([
    ...Object.entries(values).map(([name, value]) => [title(name), entered(value)]),
    ...Object.entries(bounds).map(([name, { side, limit }]) => [title(name), `${side} ${limit == null ? "limit" : entered(limit)}`]),
  ]);
}

/** A column for each analyte, in as many tables as the paper's width asks for. */
function sampleTables(batch, samples) {
  const rows = samples.map((sample) => ({ ...sample, texts: readings(sample) }));
  const titles = distinct(rows.flatMap(({ texts }) => [...texts.keys()]));
  return Object.values(Object.groupBy(titles, (_, i) => Math.floor(i / ANALYTES_A_TABLE))).map((some) => table([
    ["Drawn", (row) => time(row.time)],
    ["Age", (row) => ageAt(batch, row.time), "number"],
    ...some.map((title) => [title, (row) => row.texts.get(title), "number"]),
  ], rows.filter(({ texts }) => some.some((title) => texts.has(title)))));
}

/** The batch's name and the page's number at the foot of every sheet. */
function addFooter(page, text) {
  const sheet = new CSSStyleSheet();
  const look = "font: 8pt sans-serif; color: #56606a";
  sheet.replaceSync(`@page { margin: 14mm 14mm 16mm;
    @bottom-left { ${look}; content: "${CSS.escape(text)}" }
    @bottom-right { ${look}; content: "Page " counter(page) " of " counter(pages) } }`);
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  page.cleanup(() => {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((each) => each !== sheet);
  });
}

export default async function (page) {
  const route = routeOf(page.params);
  page.title(`Report of batch ${page.params.id}`);
  const batch = await page.get(route);
  const [service, trends, marks, alarms, changes, deployments] = await Promise.all([
    page.get("/service"), page.get(`${route}/trends`, { points: POINTS }), annotations(page, route),
    alarmsOf(page, batch), page.items(`${route}/changes`), page.items(`${route}/deployments`),
  ]);
  const [series, axis] = [ordered(trends.series), timeAxis(batch.started_at)];
  const gallery = new Gallery(page, { eager: true });
  const caveat = {
    running: "This batch is still running, so the report is not final.",
    void: "This batch is void: it was struck out, and holds no measurements.",
  }[stateOf(batch)];
  const printing = button("Print or save as PDF", () => print(), { class: "primary push", disabled: true });

  addFooter(page, `Batch ${batch.id} · as of ${format.time(service.time)}`);
  page.show(h(".report",
    h(".row.no-print", backTo(`Batch ${batch.id}`, route), printing),
    h("article.sheet",
      h("header",
        h("div", h("p.muted", "Batch report"), h("h1", batch.id)),
        h("p.muted.small", `Brothwatch ${service.version}`, h("br"), `As of ${format.time(service.time)}`, h("br"), `Made by ${user.name}`)),
      caveat && h("p.notice", caveat),
      batch.rebuilding && h("p.notice", "A correction is still being worked in, so the results may change."),
      batch.deleted?.length > 0 && h("p.notice", `Retention has deleted ${batch.deleted.join(" and ")} of this batch.`),
      facts([...batchFacts(batch), ["Mark", markText(batch.good)], ["Instruments", batch.instruments.join(", ") || null],
        ["Alarms", String(alarms.length)]]),
      h(".halves",
        section("Initial conditions", figures(batch.conditions, "None entered.")),
        section("Outcome", figures(batch.outcome, "None entered."))),
      listing("Values", series.filter((each) => each.part !== "trajectory"), valueTable),
      series.length > 0 && section(["Trends by batch age", h("span.key.muted.small", KEY)], gallery.element),
      listing("Alarms", alarms, (rows) => alarmTable(batch, rows)),
      listing("Feeds and notes", marks.notes, (rows) => table(noteColumns(batch), rows)),
      listing("Laboratory samples", marks.samples, (rows) => sampleTables(batch, rows)),
      listing("Scored by", deployments, scoredByTable),
      listing("Changes", changes, changeTable),
      h(".halves.signatures", h("p", "Reviewed by"), h("p", "Date and signature")))));
  const range = rangeOf(series, marks.notes, axis);
  await gallery.show(series.map((each) => chartOf(each, axis, marks, { range, fixedrange: true })));
  printing.disabled = false;
}
