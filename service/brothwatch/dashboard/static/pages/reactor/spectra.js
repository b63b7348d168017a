// Spectra, excitation-emission maps, and each point's share in a prediction's Q and T².

import { COLOURS, Chart } from "../../lib/chart.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { badge } from "../../lib/widgets.js";

// Light this near the excitation is scatter, and so bright that it would hide all else.
const SCATTER_NM = 15;
const GREYS = [[0, "#f1f3f5"], [0.25, "#b9c1c8"], [0.6, "#6b7680"], [1, "#1c2329"]];
const AXIS_TITLES = { "cm-1": "Wavenumber (cm⁻¹)", nm: "Wavelength (nm)" };

const ascending = (values) => [...new Set(values)].sort((a, b) => a - b);

function lineFigure(axis, values, title) {
  const named = axis.kind === "variables";
  const trace = named ? { type: "bar", x: axis.variables } : { mode: "lines", x: axis.points, line: { width: 1 } };
  return {
    traces: [{ ...trace, y: values, hovertemplate: "%{x}: %{y:.4~r}<extra></extra>" }],
    layout: { xaxis: named ? { type: "category" } : { title: AXIS_TITLES[axis.unit] ?? axis.unit }, yaxis: { title } },
  };
}

function mapFigure({ pairs }, values, { fluorophores = [], hideScatter }) {
  const [excitations, emissions] = [0, 1].map((side) => ascending(pairs.map((pair) => pair[side])));
  const z = excitations.map(() => emissions.map(() => null));
  const [row, column] = [excitations, emissions].map((list) => new Map(list.map((each, i) => [each, i])));
  pairs.forEach(([ex, em], i) => {
    if (!hideScatter || em - ex >= SCATTER_NM) z[row.get(ex)][column.get(em)] = values[i];
  });
  const within = (list, value) => value >= list[0] - SCATTER_NM && value <= list.at(-1) + SCATTER_NM;
  const marked = fluorophores.filter((each) => within(excitations, each.excitation) && within(emissions, each.emission));
  const map = {
    type: "heatmap", x: emissions, y: excitations, z, colorscale: GREYS, hoverongaps: false,
    colorbar: { thickness: 10, outlinewidth: 0, exponentformat: "SI" },
    hovertemplate: "ex %{y} nm, em %{x} nm: %{z:.4~r}<extra></extra>",
  };
  const rings = {
    x: marked.map((each) => each.emission), y: marked.map((each) => each.excitation), mode: "markers", hoverinfo: "skip",
    marker: { size: 7, color: "#fff", line: { color: COLOURS.ink, width: 1.5 } },
  };
  const annotations = marked.map((each, i) => ({
    x: each.emission, y: each.excitation, text: each.name, showarrow: false, xanchor: "left", xshift: 6, yshift: i ? 0 : -3,
    bgcolor: "rgba(255,255,255,0.88)", borderpad: 1, font: { color: COLOURS.ink, size: 10 },
  }));
  const axis = (title) => ({ title, showgrid: false });
  return { traces: [map, rings], layout: { xaxis: axis("Emission (nm)"), yaxis: axis("Excitation (nm)"), annotations } };
}

let fluorophores;

async function axisFigure(scope, axis, values, title, hideScatter = false) {
  if (axis.kind !== "pairs") return lineFigure(axis, values, title);
  fluorophores ??= await scope.items("/fluorophores");
  return mapFigure(axis, values, { fluorophores, hideScatter });
}

export function measurementFigure(scope, { axis, values, dark }) {
  const light = dark ? values.map((each, i) => (each == null || dark[i] == null ? null : each - dark[i])) : values;
  return axisFigure(scope, axis, light, dark ? "Signal less dark" : "Signal", true);
}

/** Add to `root` where in its spectrum a prediction is far from its model. */
export async function spectralContributions(scope, root, result, target, prediction) {
  const found = await scope.get(`/results/${result}/contributions`, { target });
  const distances = [["q", "Q", "what the model cannot explain"], ["t2", "T²", "distance within the model"]];
  for (const [key, name, meaning] of distances) {
    const [value, limit] = [prediction[key], prediction[`${key}_limit`]];
    const chart = new Chart(scope, `Contributions to ${name} of ${target}`, { size: found.axis.kind === "pairs" ? null : "short" });
    root.append(h("div",
      h(".row", h("h3", `Contributions to ${name} of ${target}`), limit != null && value > limit && badge("? over its limit", "uncertain")),
      h("p.small.muted", `${name} is ${meaning}: ${format.number(value)}, against a limit of ${format.number(limit)}.`),
      chart.element));
    await chart.draw(await axisFigure(scope, found.axis, found[key], `Share of ${name}`));
  }
}
