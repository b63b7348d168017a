// A candidate against the live model, target by target.

import { COLOURS } from "../../lib/chart.js";
import { h } from "../../lib/dom.js";
import { placed, timeAxis } from "../../lib/figures.js";
import * as format from "../../lib/format.js";
import { badge, empty, table } from "../../lib/widgets.js";
import { withUnit } from "../models/figures.js";
import { leftOut, percent, sampleText, signed, zeroLine } from "./parts.js";

const SETS = { new_batches: "from batches new to both", new_samples: "that neither was fitted on", all: "in all, fitted ones too" };
const VERDICTS = {
  better: ["Candidate is better", "strong"],
  worse: ["! Candidate is worse", "uncertain"],
  unclear: ["No clear difference"],
  too_few: ["Too few fair samples"],
  no_live_model: ["No live model"],
};

export const verdictOf = ({ verdict }) => badge(...VERDICTS[verdict]);

function verdictText({ verdict, basis, figures, unit }) {
  if (!basis) {
    return `Only ${format.count(figures.new_samples.samples, "sample")} had no part in either fit, and a verdict needs six. `
      + "A model always looks good on its own samples: run it in shadow until more have come.";
  }
  const { samples, nearer, candidate, live } = figures[basis];
  const error = ({ rmse }) => format.quantity(rmse, unit, 2);
  if (verdict === "no_live_model") return `Its error is ${error(candidate)} on ${samples} samples that it was not fitted on.`;
  return `The candidate is nearer on ${nearer} of ${samples} samples that neither model was fitted on, with an error of `
    + `${error(candidate)} against ${error(live)}.${basis === "new_samples" ? " Some are from a batch that one of them was fitted in." : ""}`;
}

function figureTables({ figures, basis, live, unit }) {
  const sets = Object.keys(SETS).filter((key, i, keys) => figures[key].samples > (figures[keys[i - 1]]?.samples ?? 0));
  return h(".stack", sets.map((key) => h("div", { class: key !== basis && "muted" },
    h("h3", `${format.count(figures[key].samples, "sample")} ${SETS[key]}`),
    table([
      ["Model", ({ model }) => format.words(model)],
      [withUnit("Error", unit), ({ rmse }) => format.number(rmse, 2), "number"],
      ["Bias", ({ bias }) => signed(bias), "number"],
      ["Covered", ({ coverage }) => percent(coverage), "number"],
      ["Good", ({ share_good }) => percent(share_good), "number"],
    ], [live && "live", "candidate"].filter(Boolean).map((model) => ({ model, ...figures[key][model] }))))));
}

export function comparisonFigure({ samples, unit, live }) {
  const axis = timeAxis(null);
  const trace = (key, symbol, color) => ({
    name: format.words(key), mode: "markers", hoverinfo: "text",
    x: samples.map((each) => placed(axis, each.time)),
    y: samples.map((each) => each[key].error),
    hovertext: samples.map((each) => `${format.words(key)}${each[key].seen === "sample" ? ", fitted on it" : ""}\n${sampleText(each, each[key], unit)}`),
    marker: { size: 7, color, symbol: samples.map((each) => (each[key].seen === "sample" ? `${symbol}-open` : symbol)) },
  });
  return {
    traces: [live && trace("live", "square", COLOURS.edge), trace("candidate", "circle", COLOURS.ink)].filter(Boolean),
    layout: { showlegend: true, shapes: [zeroLine], xaxis: axis.layout, yaxis: { title: withUnit("Prediction − sample", unit) } },
  };
}

export const comparisonOf = (target, chart) => [
  target.samples.length === 0
    ? empty("No samples to compare on", "None of the reactor's newest batches has a sample of this with a spectrum that the models can read.")
    : [h("p", verdictText(target)), h(".columns",
      h("div", chart.element, h("p.muted.small", "A hollow mark is a sample that the model was fitted on. Covered: within the 95 % interval.")), figureTables(target))],
  leftOut(target.left_out),
];
