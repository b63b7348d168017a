// One instrument: its health, errors and gaps, and the models that read it.

import { post } from "../../lib/api.js";
import { h, update } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { may } from "../../lib/session.js";
import { button, empty, facts, heading, panel, quality, reactorLink, table, time, toast } from "../../lib/widgets.js";
import { deploymentTable } from "../models/deployments.js";
import { confirmWithReason } from "../parts/confirm.js";
import { backTo, linkButton } from "../parts/navigation.js";
import { EVENTS, ageOf, driverOf, healthOf, lastError, routeOf, serviceButton, spoolOf, withoutAges } from "./parts.js";

const MOST_GAPS = 200;

function axisText(axis) {
  if (!axis) return "Known with its first measurement";
  if (axis.variables) return format.count(axis.variables.length, "variable");
  if (axis.pairs) return `${axis.pairs.length} excitation-emission pairs`;
  const [first, last] = [axis.points[0], axis.points.at(-1)].map((point) => Number(point.toPrecision(6)));
  return [`${axis.points.length} points, `, h("span.whole", `${first} to ${last} ${axis.unit ?? ""}`)];
}

function state(instrument) {
  const { errors, message, reasons } = instrument;
  const variables = Object.entries(instrument.variables).map(([name, each]) => ({ ...each, name }));
  const causes = [...new Set([message, ...reasons].filter(Boolean))];
  return [
    heading(instrument.id, ["On reactor ", reactorLink(instrument.reactor), "."], serviceButton(instrument)),
    causes.length > 0 && h(".notice.live", { class: instrument.measured_at && "uncertain" }, causes.map((each) => h("p", format.sentence(each)))),
    h(".columns",
      panel("State", facts([
        ["Health", h("span.live", healthOf(instrument))],
        ["Data", instrument.measured_at && h("span.live", quality(instrument.quality, reasons))],
        ["Data age", [ageOf(instrument), h("span.muted", `, ${format.duration(instrument.max_age_s)} allowed`)]],
        ["Last measurement", time(instrument.measured_at, { seconds: true })],
        ["Driver", driverOf(instrument)],
        ["Spool", instrument.spool && h("span.live", spoolOf(instrument) || "No backlog when last heard")],
        ["Measures", axisText(instrument.axis)],
      ])),
      panel("Errors", h(".counts", facts(Object.entries(errors).map(([kind, count]) => [format.words(kind), String(count)]))),
        h(".long", facts([["Last error", lastError(instrument) ?? "None"]])))),
    variables.length > 0 && panel("Variables", table([
      ["Variable", (each) => each.name, "name"],
      ["Value", (each) => h("span.live", format.quantity(each.value, each.unit, 4)), "number"],
      ["Quality", (each) => h("span.live", quality(each.quality))],
      ["Age", ageOf, "number"],
      ["Why", (each) => each.reasons.join("; ") || null, "wide"],
    ], variables)),
  ];
}

function gapsPanel(gaps) {
  const title = gaps.length > MOST_GAPS ? `The last ${MOST_GAPS} of ${gaps.length} gaps` : "Gaps";
  return panel(title, gaps.length ? table([
    ["From", (gap) => time(gap.started_at, { seconds: true })],
    ["Until", (gap) => time(gap.ended_at, { seconds: true })],
    ["Length", (gap) => gap.started_at && format.between(gap.started_at, gap.ended_at), "number"],
    ["Missed", (gap) => gap.missed ?? "Unknown", "number"],
    ["Reason", (gap) => gap.reason, "wide"],
  ], gaps.slice(-MOST_GAPS).reverse()) : h("p.muted", "None. A gap is a stretch in which the instrument measured and the service saw nothing."));
}

async function acceptSettings(deployment) {
  const accepted = await confirmWithReason(`Accept the probe's settings for model ${deployment.model}`,
    "Predictions are uncertain while the probe or its settings are not those of the calibration. Accept the newest measurement's only after checking them against samples.",
    "Accept", (body) => post(`/deployments/${deployment.id}/accept`, body));
  if (accepted) toast("Accepted, from the next measurement on.");
}

function modelsPanel(instrument, all) {
  const reading = all.filter((each) => !each.ended_at && each.settings.instruments.includes(instrument.id));
  const calibrations = may("scientist") ? reading.filter((each) => ["calibration", "decomposition"].includes(each.kind)) : [];
  const accept = (each) => button(`Accept a probe swap${calibrations.length > 1 ? ` for ${each.model}` : ""}`,
    () => acceptSettings(each), { class: "quiet" });
  return panel(["Models that read it", ...calibrations.map(accept)], reading.length
    ? deploymentTable(reading, all)
    : empty("No model reads it", "Its measurements are stored all the same. Deploy a model to get predictions or a trajectory.", linkButton("Models", "/models")));
}

export default async function (page) {
  const { id } = page.params;
  const [route, top, models, gaps] = [routeOf({ id }), h(".stack"), h("div"), h("div")];
  const isOwn = (data) => (data.instrument ?? data.id) === id;
  let instrument;
  page.title(id);
  const refresh = await page.live(EVENTS, async () => {
    instrument = await page.get(route);
    update(top, withoutAges(instrument), () => state(instrument));
  }, { when: isOwn, pause: 1000 });
  page.every(5000, refresh);
  await page.live(["gap"], async () => update(gaps, await page.items(`${route}/gaps`), gapsPanel), { when: isOwn });
  await page.live(["deployment"], async () => {
    update(models, await page.items("/deployments", { reactor: instrument.reactor }), (all) => modelsPanel(instrument, all));
  });
  page.show(backTo("Instruments", "/instruments"), top, models, gaps);
}
