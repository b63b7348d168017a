// One batch: its facts and actions, above one of its sections.

import { patch, url } from "../../lib/api.js";
import { fill, h, update } from "../../lib/dom.js";
import { may } from "../../lib/session.js";
import { now } from "../../lib/stream.js";
import { button, facts, heading, href, panel, problem, tabs } from "../../lib/widgets.js";
import { backTo, goInstead, linkButton } from "../parts/navigation.js";
import { within } from "../parts/within.js";
import * as actions from "./actions.js";
import { batchFacts, figures, markText, routeOf, stateBadge, stateOf } from "./parts.js";
import { SECTIONS } from "./sections.js";

const MINUTE = 60_000;

async function correct(batch) {
  const corrected = await actions.correctBatch(batch);
  if (corrected && corrected.id !== batch.id) goInstead(routeOf(corrected));
}

function actionsFor(batch) {
  const [route, state] = [routeOf(batch), stateOf(batch)];
  return [
    state !== "void" && linkButton("Monitor", `${route}/monitor`),
    linkButton("Report", `${route}/report`),
    state !== "void" && h("a.button", { href: url(`${route}/results.csv`), download: "" }, "Export CSV"),
    may("operator") && state === "running" && button("End batch", () => actions.endBatch(batch), { class: "primary" }),
    may("operator") && state === "finished" && batch.good == null
      && button("Mark good", () => patch(route, { good: true }), { class: "primary" }),
  ];
}

function correctionsFor(batch) {
  const state = stateOf(batch);
  const offer = (role, text, act) => may(role) && button(text, () => act(batch), { class: "quiet" });
  const correcting = offer("operator", "Correct", correct);
  const trying = state !== "void" && may("scientist") && !batch.deleted?.includes("spectra")
    && h("a.button.quiet", { href: href("/workbench/rescore", { batch: batch.id }) }, "Try a model");
  // The others would score it again. Its name can still be corrected.
  if (batch.deleted?.length) return [correcting, trying];
  return [
    correcting,
    state !== "void" && offer("scientist", "Score again", () => actions.rescore(`Score batch ${batch.id} again`, [batch])),
    trying,
    state === "finished" && offer("scientist", "Reopen", actions.reopenBatch),
    state === "void" ? offer("scientist", "Restore", actions.restoreBatch) : offer("scientist", "Void", actions.voidBatch),
  ];
}

function summary(batch) {
  const edit = (what, act) =>
    may("operator") && button("Edit", () => act(batch), { class: "quiet", "aria-label": `Edit ${what}` });
  return [
    heading(h("span.titled", batch.id, stateBadge(batch)), null, actionsFor(batch)),
    batch.voided && h("p.notice", "This batch is void. It holds no time, so it has no measurements."),
    batch.rebuilding && h("p.notice", "A correction is being worked in. The trends follow as it goes."),
    batch.deleted?.length > 0 && h("p.notice", `Retention has deleted ${batch.deleted.join(" and ")} of this batch.`),
    h(".summary",
      panel(["Batch", ...correctionsFor(batch)], facts([
        ...batchFacts(batch),
        ["Trajectory", batch.monitored ? "Watched" : "Not watched"],
      ])),
      panel(["Conditions", edit("conditions", actions.editConditions)], figures(batch.conditions, "None entered.")),
      panel(["Outcome", edit("outcome", actions.editOutcome)],
        facts([["Mark", markText(batch.good)]]), figures(batch.outcome, "No figures entered."))),
  ];
}

export default async function (page) {
  const route = routeOf(page.params);
  const section = SECTIONS.find(({ key }) => key === page.query.get("tab")) ?? SECTIONS[0];
  const [top, slot] = [h(".stack"), h("div")];
  let batch, inner, opened;
  page.title(`Batch ${page.params.id}`);

  async function openSection(open) {
    inner?.leave();
    const own = (inner = within(page, inner?.query));
    fill(slot, own.root);
    try {
      await open(own, batch);
    } catch (error) {
      if (own.signal.aborted) return;
      opened = null;
      own.show(problem(error));
    }
  }

  async function load() {
    let module;
    [batch, module] = await Promise.all([page.get(route), import(section.module)]);
    update(top, [batch, Math.floor(now() / MINUTE)], () => summary(batch));
    if (!top.isConnected) {
      const entries = SECTIONS.map((each) => [each.title, href(route, { tab: each.key }), each === section]);
      page.show(backTo("Batches", "/batches"), top, tabs(entries), slot);
    }
    const extent = [batch.started_at, batch.ended_at, batch.voided].join();
    if (extent === opened) return;
    opened = extent;
    await openSection(module.default);
  }

  const refresh = await page.live(["batch"], load, { when: (data) => data.id === page.params.id });
  page.every(MINUTE, refresh);
  page.every(2000, () => batch.rebuilding && refresh());
}
