// High and low limits, and the priority and response text of the other kinds of alarm.

import { patch, path, post, put, remove } from "../../lib/api.js";
import { fill, h, update } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { dialog, field } from "../../lib/forms.js";
import { may } from "../../lib/session.js";
import { button, empty, heading, link, panel, priority, reactorLink, showProblem, table } from "../../lib/widgets.js";
import { alarmTabs } from "./list.js";
import { KINDS, kindTitle } from "./parts.js";

const PRIORITIES = [["high", "High: it sounds"], ["medium", "Medium"], ["low", "Low"]];
const OF_A_TRAJECTORY = ["deviation", "t2", "dmodx", "maturity", "ahead"];

const number = (label, name, value, more) => field(label, name, { type: "number", value, ...more });
const minutes = (seconds) => (seconds ? seconds / 60 : null);
const responseField = (value) => field("Response", "response", { type: "textarea", value, hint: "What the operator should do. It is shown with each new alarm." });

const boundFields = (limit = {}) => [
  h(".fields", number("Low", "low", limit.low), number("High", "high", limit.high),
    number("Deadband", "deadband", limit.deadband || null, { min: 0, hint: "How far back inside, to return" })),
  h(".fields", number("On-delay (min)", "on", minutes(limit.on_delay_s), { min: 0 }), number("Off-delay (min)", "off", minutes(limit.off_delay_s), { min: 0 }),
    field("Priority", "priority", { options: PRIORITIES, value: limit.priority ?? "medium" })),
  responseField(limit.response),
];

const PART_OF = { calibration: "predictions", decomposition: "scores", forecast: "forecasts" };

const bounds = ({ on, off, deadband, ...rest }) => ({ ...rest, deadband: deadband ?? 0, on_delay_s: 60 * on, off_delay_s: 60 * off });

/** From the instruments' axes and the deployments, so also what has had no value yet. */
async function servedBy(page, reactor) {
  const [{ instruments: ids }, deployments] = await Promise.all([page.get(path`/reactors/${reactor}`), page.items("/deployments", { reactor })]);
  const instruments = await Promise.all(ids.map((id) => page.get(path`/instruments/${id}`)));
  const modelled = deployments.filter((each) => each.mode === "live" && !each.ended_at).flatMap(({ kind, names, settings }) => (kind === "trajectory"
    ? OF_A_TRAJECTORY.map((name) => ({ name, part: "trajectory" }))
    : Object.entries(names).map(([target, name]) => ({ name, part: PART_OF[kind] ?? kind, unit: settings.units[target] }))));
  const measured = instruments.flatMap(({ id, axis }) =>
    (axis?.variables ?? []).map((name) => ({ name, part: "variables", instrument: id, unit: axis.units?.[name] })));
  return [...new Map([...modelled, ...measured].map((each) => [JSON.stringify(each), each])).values()];
}

function valueField(served) {
  const options = served.map(({ name, part, instrument, unit }) => {
    const source = { predictions: "prediction", outcome: "forecast", variables: instrument }[part] ?? part;
    return [{ name, part, instrument }, `${name}${unit ? ` in ${unit}` : ""} (${source})`];
  });
  const hint = options.length ? null : "This reactor serves no value yet: deploy a model on it first.";
  return field("Value", "served", { options, required: true, hint });
}

async function addLimit(page, reactors) {
  const which = h("div");
  let chosen;
  async function choose(id) {
    chosen = id;
    fill(which, field("Value", "served", { options: [], required: true }));
    const served = await servedBy(page, id);
    if (id === chosen) fill(which, valueField(served));
  }
  const first = reactors.includes(page.query.get("reactor")) ? page.query.get("reactor") : reactors[0];
  await choose(first);
  const onchange = ({ target }) => choose(reactors[target.selectedIndex]).catch(showProblem);
  return dialog({
    title: "Add a limit",
    content: [
      h(".fields", field("Reactor", "reactor", { options: reactors, value: first, onchange }), which),
      boundFields(),
      field("Product", "product", { hint: "Empty: all products. A product's own limit takes the place of that for all." }),
      field("Also while no batch runs", "between_batches", { type: "checkbox" }),
    ],
    action: ({ served, ...given }) => post("/limits", { ...served, ...bounds(given) }),
  });
}

const named = (limit) => `${limit.name} of ${limit.reactor}${limit.unit ? `, in ${limit.unit}` : ""}`;

const editLimit = (limit) => dialog({
  title: `Limit on ${named(limit)}`,
  content: boundFields(limit),
  action: (given) => patch(`/limits/${limit.id}`, bounds(given)),
});

const removeLimit = (limit) => dialog({
  title: "Remove this limit?",
  content: h("p", `It will no longer watch ${named(limit)}. Its alarms return, and stay on record.`),
  submit: "Remove",
  action: () => remove(`/limits/${limit.id}`),
});

function limitTable(limits) {
  // As entered: a rounded limit would be another limit.
  const exact = (key) => (each) => (each[key] == null ? null : `${each[key]} ${each.unit ?? ""}`);
  const delays = (each) => [["on", each.on_delay_s], ["off", each.off_delay_s]]
    .filter(([, seconds]) => seconds).map(([name, seconds]) => `${format.duration(seconds)} ${name}`).join(", ") || null;
  return table([
    [h("span.unseen", "Priority"), (each) => priority(each.priority, true)],
    ["Reactor", (each) => reactorLink(each.reactor)],
    ["Value", (each) => each.name],
    ["Low", exact("low"), "number"],
    ["High", exact("high"), "number"],
    ["Deadband", (each) => each.deadband || null, "number"],
    ["Delays", delays],
    ["Applies to", (each) => each.product ?? (each.between_batches ? "Batches and between" : "All batches")],
    ["Response", (each) => each.response],
    may("scientist") && [h("span.unseen", "Actions"), (each) => [button("Edit", () => editLimit(each)), button("Remove", () => removeLimit(each))], "actions"],
  ], limits);
}

function editResponse(setting) {
  const { kind, product } = setting;
  const kinds = Object.keys(KINDS).filter((each) => !["high", "low"].includes(each));
  return dialog({
    title: kind ? `${kindTitle(kind)}, for ${product ?? "all products"}` : "A product's own response",
    content: [
      !kind && h(".fields", field("Kind", "kind", { options: kinds.map((each) => [each, kindTitle(each)]) }), field("Product", "product", { required: true })),
      field("Priority", "priority", { options: [[null, "The default"], ...PRIORITIES], value: setting.priority }),
      responseField(setting.response),
    ],
    action: (given) => put("/alarm-settings", { kind, product, ...given }),
  });
}

function responseTable(settings, refresh) {
  const rows = Object.keys(KINDS).filter((kind) => !["high", "low"].includes(kind)).flatMap((kind) => {
    const own = settings.filter((each) => each.kind === kind);
    const general = own.find((each) => each.product == null) ?? { kind, product: null };
    return [general, ...own.filter((each) => each.product != null && (each.priority || each.response))];
  });
  return table([
    ["Alarm", (each) => kindTitle(each.kind)],
    ["Cause", (each) => KINDS[each.kind][1]],
    ["Product", (each) => each.product ?? "All"],
    ["Priority", (each) => (each.priority ? format.words(each.priority) : h("span.muted", "Default"))],
    ["Response", (each) => each.response && h("span.prose", each.response)],
    may("scientist") && [h("span.unseen", "Actions"), (each) => button("Edit", () => editResponse(each).then(refresh)), "actions"],
  ], rows.map((each) => ({ ...each, id: `${each.kind}/${each.product}` })));
}

export default async function limits(page) {
  page.title("Limits and responses");
  const reactors = (await page.items("/reactors")).map((each) => each.id);
  const [limitList, responseList] = [h("div"), h("div")];
  const reactor = page.query.get("reactor");
  const next = may("scientist") ? "Add one to be told when a value, such as glucose, is too high or too low." : "A scientist can add them.";
  const refresh = await page.live("limit", async () => {
    const [found, settings] = await Promise.all([page.items("/limits", { reactor }), page.items("/alarm-settings")]);
    update(limitList, found, () => (found.length ? limitTable(found) : empty("No limits", next)));
    update(responseList, settings, () => responseTable(settings, () => refresh()));
  }, { pause: 100 });
  const add = may("scientist") && reactors.length > 0 && button("Add a limit", () => addLimit(page, reactors), { class: "primary" });
  const forProduct = may("scientist") && button("Add for a product", () => editResponse({}).then(refresh));
  page.show(heading("Alarms", "What raises an alarm, and what the operator is told to do."), alarmTabs(page),
    panel([reactor ? `Limits of ${reactor}` : "Limits", reactor && link("All reactors", "/alarms/limits"), add], limitList),
    panel(["Responses to the other alarms", forProduct], responseList));
}
