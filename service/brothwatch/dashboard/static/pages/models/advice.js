// What a feed advice's page shows: its settings.

import { path, url } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { facts, panel } from "../../lib/widgets.js";

const SETTINGS = {
  set_point: ["Set point", "g/L"],
  uptake: ["Glucose respired", "g/g/h"],
  ethanol_low: ["Cut back above", "g/L of ethanol"],
  ethanol_high: ["Stopped at", "g/L of ethanol"],
  feed_glucose: ["Glucose in the feed", "g/L"],
  feed_density: ["Density of the feed", "g/mL"],
  volume: ["Volume at the start", "L"],
  max_volume: ["Largest volume", "L"],
  max_unchecked_h: ["Longest without a sample", "h"],
  max_rate: ["Highest rate", "mL/h"],
  max_rise: ["Fastest correction", "g/L/h"],
  response_h: ["Time constant", "h"],
  window_h: ["Uptake estimated over", "h"],
};

export const purposeOf = ({ settings }) => (settings.law === "glucose"
  ? `Holds ${settings.glucose} at ${format.quantity(settings.set_point, "g/L")}`
  : "Keeps yeast growing oxidatively");

export default function (page, model) {
  const { settings } = model;
  const given = Object.entries(SETTINGS).filter(([key]) => settings[key] != null);
  const tolerance = settings.law === "glucose" ? format.quantity(settings.tolerance, "g/L") : `${format.number(100 * settings.tolerance)} %`;
  const report = h("a.button", { href: url(path`/models/${model.id}/report`), target: "_blank", rel: "noopener" }, "Report");
  page.show(
    h("p.notice", `${purposeOf(model)}. It is advice only, and is withheld unless its inputs are good.`),
    panel(["Settings", report], facts([
      ["Reads", model.variables.join(", ")],
      ...given.map(([key, [title, unit]]) => [title, format.quantity(settings[key], unit)]),
      ["Largest unexplained error", tolerance],
    ])));
}
