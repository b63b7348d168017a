// What trend charts are made of: a time axis, values, bands, samples, feeds and limits.

import { COLOURS } from "./chart.js";
import * as format from "./format.js";

const { HOUR, millis } = format;

/**
 * Hours since `start`, or without one the clock. `x(time)` places a time on it, and `time(x)` is
 * the way back. The clock keeps one offset throughout, so that no hour is drawn twice.
 */
export function timeAxis(start, now = Date.now()) {
  if (start != null) {
    const origin = millis(start);
    return {
      x: (time) => (millis(time) - origin) / HOUR,
      time: (x) => origin + x * HOUR,
      layout: { type: "linear", ticksuffix: " h" },
    };
  }
  const offset = new Date(now).getTimezoneOffset() * 60_000;
  return {
    x: (time) => millis(time) - offset,
    time: (x) => Date.parse(`${x.replace(" ", "T")}${x.length > 10 ? "" : "T00:00"}Z`) + offset,
    layout: { type: "date", title: format.zone(now) },
    // Plotly would read a number as the browser's local time.
    place: (x) => new Date(x).toISOString().slice(0, -1),
  };
}

export const placed = (axis, time) => (axis.place ?? Number)(axis.x(time));

// A pause in the data is one this many times as long as nine in ten of a series' steps.
const PAUSE = 5;

/** A series with a blank in each pause, so that no line is drawn where nothing was measured. */
export function withPauses(series) {
  const times = series.time.map(millis);
  const steps = times.slice(1).map((time, i) => time - times[i]);
  const usual = [...steps].sort((a, b) => a - b)[Math.floor(0.9 * steps.length)];
  const before = new Set(where(steps, (step) => step > PAUSE * usual));
  if (!before.size) return series;
  const repeated = new Set(["time", "result"]);
  const blank = (key, last) => (repeated.has(key) ? last : key === "quality" ? "good" : null);
  return Object.fromEntries(Object.entries(series).map(([key, values]) =>
    [key, Array.isArray(values) ? values.flatMap((each, i) => (before.has(i) ? [each, blank(key, each)] : [each])) : values]));
}

/** A grey band, broken where an edge is missing. */
export function band(x, low, high, more = {}) {
  const outline = { x: [], y: [] };
  let from = 0;
  for (let i = 0; i <= x.length; i++) {
    if (i < x.length && low[i] != null && high[i] != null) continue;
    if (i > from) {
      const run = x.slice(from, i);
      outline.x.push(...run, ...run.reverse(), null);
      outline.y.push(...low.slice(from, i), ...high.slice(from, i).reverse(), null);
    }
    from = i + 1;
  }
  const look = { fill: "toself", fillcolor: COLOURS.band, mode: "none", hoverinfo: "skip" };
  return { ...outline, ...look, showlegend: false, ...more };
}

/** The average of the good batches, inside their band. */
export const tunnel = (x, { mean, low, high }) => [
  band(x, low, high),
  { x, y: mean, mode: "lines", line: { color: COLOURS.edge, width: 1, dash: "dot" }, hoverinfo: "skip", showlegend: false },
];

export function marks(x, y, indices, marker, more = {}) {
  const at = (values) => indices.map((i) => values[i]);
  return { x: at(x), y: at(y), mode: "markers", marker, hoverinfo: "skip", showlegend: false, ...more };
}

export const where = (values, test) => values.flatMap((value, i) => (test(value, i) ? [i] : []));

/**
 * A series of the API's trends as a line. An uncertain value is a hollow amber diamond; a bad one
 * is a gap with a cross at the foot. A picked point gives its result's id.
 */
export function valueTraces(series, axis, more = {}) {
  const { time, value, low, high, quality, unit } = series;
  const x = time.map((each) => placed(axis, each));
  const hovertext = time.map((each, i) => {
    const range = low?.[i] == null || high?.[i] == null ? "" : ` (${format.number(low[i])} to ${format.number(high[i])})`;
    const doubt = quality[i] === "good" ? "" : `, ${quality[i]}`;
    return `${more.name ? `${more.name}\n` : ""}${format.quantity(value[i], unit)}${range}${doubt}\n${format.time(each, { seconds: true })}`;
  });
  const alone = where(value, (each, i) => each != null && value[i - 1] == null && value[i + 1] == null);
  const bad = where(quality, (each) => each === "bad");
  const line = { color: COLOURS.ink, width: 1.5 };
  return [
    { x, y: value, customdata: series.result, hovertext, hoverinfo: "text", mode: "lines", line, ...more },
    marks(x, value, alone, { color: COLOURS.ink, size: 4 }),
    marks(x, value, where(quality, (each) => each === "uncertain"), { symbol: "diamond-open", size: 6, color: COLOURS.medium }),
    marks(x, x.map(() => 0.04), bad, { symbol: "x", size: 7, color: COLOURS.bad },
      { yaxis: "y2", hoverinfo: "text", hovertext: bad.map((i) => hovertext[i]) }),
  ].filter((trace, i) => i === 0 || trace.x.length);
}

/** The laboratory's values for a series. One that cannot be had in its unit is not drawn. */
export function sampleTrace(samples, { name, unit }, axis) {
  function valueOf({ values, units, converted }) {
    if (!Object.hasOwn(values, name)) return null;
    if (unit && converted[name]?.unit === unit) return converted[name].value;
    return (units[name] ?? unit) === (unit ?? units[name]) ? values[name] : null;
  }
  const drawn = samples.filter((each) => valueOf(each) != null);
  return {
    x: drawn.map((each) => placed(axis, each.time)),
    y: drawn.map(valueOf),
    hovertext: drawn.map((each) => `Laboratory: ${format.quantity(valueOf(each), unit)}\n${format.time(each.time)}`),
    hoverinfo: "text", mode: "markers", showlegend: false,
    marker: { size: 7, color: "#fff", line: { color: COLOURS.ink, width: 1.5 } },
  };
}

function noteText(note) {
  const amount = note.amount ?? note.temperature;
  const what = `${format.words(note.kind === "text" ? "note" : note.kind)}${note.planned ? " (planned)" : ""}`;
  return [what, amount != null && format.quantity(amount, note.unit), note.text].filter(Boolean).join(" · ");
}

/** Feeds as triangles along the top, and other notes as squares. Planned ones are hollow. */
export const noteTrace = (notes, axis) => ({
  x: notes.map((each) => placed(axis, each.time)),
  y: notes.map(() => 0.965),
  yaxis: "y2", mode: "markers", hoverinfo: "text", showlegend: false,
  hovertext: notes.map((each) => `${noteText(each).slice(0, 120)}\n${format.time(each.time)}`),
  marker: {
    size: notes.map((each) => (each.kind === "feed" ? 8 : 6)),
    color: COLOURS.edge, line: { width: 0 }, opacity: 1,
    symbol: notes.map((each) => `${each.kind === "feed" ? "triangle-down" : "square"}${each.planned ? "-open" : ""}`),
  },
});

/** A dashed, labelled level. */
export const level = (y, text) => ({
  type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y,
  line: { color: COLOURS.muted, width: 1, dash: "dash" },
  label: { text: ` ${text}`, textposition: "start", yanchor: "bottom", font: { size: 10 } },
});

/** An upright line at a time. */
export const moment = (axis, time, color = COLOURS.ink) => ({
  type: "line", yref: "paper", y0: 0, y1: 1, x0: placed(axis, time), x1: placed(axis, time),
  line: { color, width: 1 },
});

/** The layout of a trend. Marks at the top and the foot are on its second, unseen, y axis. */
export const trendLayout = (axis, unit, more = {}) => ({
  xaxis: axis.layout,
  yaxis: { title: unit ?? "" },
  yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  ...more,
});

/** A series with its interval, samples and notes, ready for `Chart.draw`. */
export function trendFigure(given, axis, { samples = [], notes = [], shapes = [], under = [], over = [] } = {}) {
  const series = withPauses(given);
  const interval = series.low ? [band(series.time.map((each) => placed(axis, each)), series.low, series.high)] : [];
  const extras = [sampleTrace(samples, series, axis), noteTrace(notes, axis)].filter((each) => each.x.length);
  const traces = [...under, ...interval, ...valueTraces(series, axis), ...over, ...extras];
  return { traces, layout: trendLayout(axis, series.unit, { shapes }) };
}
