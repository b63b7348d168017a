// The names and the order of a batch's series.

import { COLOURS } from "../../lib/chart.js";
import { placed, trendFigure } from "../../lib/figures.js";

const PARTS = ["predictions", "variables", "scores", "advice", "forecasts", "outcome", "trajectory"];
const TITLES = { t2: "T²", dmodx: "DModX", deviation: "Deviation", maturity: "Maturity", ahead: "Ahead of the average batch" };

export function titleOf({ name, part }) {
  if (part === "outcome") return `${name}, forecast`;
  return part === "trajectory" ? TITLES[name] ?? name.replace("score_", "Score ") : name;
}

function aboutOf({ name, part, instrument }) {
  if (part === "predictions") return `${instrument}, with its 95 % interval`;
  if (part === "variables" || part === "scores") return instrument;
  if (part === "advice") return "advised, within its limits";
  if (part === "forecasts") return "forecast, with its interval";
  if (part === "outcome") return "with its 95 % interval";
  if (name.startsWith("score_")) return "in the tunnel of the good batches";
  return ["maturity", "ahead"].includes(name) ? "in the trajectory's unit of time" : "with its limit";
}

/** Those that have a value or a fault to show, measured ones first. */
export const ordered = (series) => series
  .filter((each) => each.value.some((value) => value != null) || (each.part !== "trajectory" && each.quality.includes("bad")))
  .sort((a, b) => PARTS.indexOf(a.part) - PARTS.indexOf(b.part));

/** The samples and notes of a batch, as its trends show them. */
export async function annotations(page, route) {
  const [notes, samples] = await Promise.all(["notes", "samples"].map((what) => page.items(`${route}/${what}`)));
  return { notes, samples: samples.filter((each) => !each.withdrawn) };
}

/** A series as an entry of a Gallery. `xaxis` adds to the time axis, as for a common range. */
export function chartOf(series, axis, { notes, samples }, xaxis = {}) {
  function figure() {
    const isDistance = series.high.some((each) => each != null) && series.low.every((each) => each == null);
    const line = { color: COLOURS.muted, width: 1, dash: "dash" };
    const limit = () => ({ x: series.time.map((each) => placed(axis, each)), y: series.high, mode: "lines", line, hoverinfo: "skip" });
    const measured = ["predictions", "variables"].includes(series.part);
    const { traces, layout } = trendFigure(series, axis, { notes, samples: measured ? samples : [], under: isDistance ? [limit()] : [] });
    return { traces, layout: { ...layout, xaxis: { ...layout.xaxis, ...xaxis }, uirevision: JSON.stringify(xaxis) } };
  }
  const key = JSON.stringify([series.part, series.name, series.instrument, series.unit]);
  return { key, title: titleOf(series), about: aboutOf(series), figure };
}

/** The hours that all of a batch's charts span, with its planned notes and a little room. */
export function rangeOf(series, notes, axis) {
  const times = [...series.map((each) => each.time.at(-1)), ...notes.map((each) => each.time)];
  const hours = times.map(axis.x);
  const [first, last] = [Math.min(0, ...hours), Math.max(1 / 60, ...hours)];
  return [first - (last - first) / 80, last + (last - first) / 80];
}

export const KEY = "▼ feed  ▽ planned  ■ note  ○ laboratory sample  ◇ uncertain  × bad";
