// A batch's trends by its age, with its feeds and samples. Zooming one chart zooms all, in more detail.

import { h, update } from "../../lib/dom.js";
import { timeAxis } from "../../lib/figures.js";
import { may } from "../../lib/session.js";
import { button, empty, link } from "../../lib/widgets.js";
import { Gallery } from "../parts/gallery.js";
import { go, linkButton } from "../parts/navigation.js";
import { addNote } from "./notes.js";
import { routeOf } from "./parts.js";
import { KEY, annotations, chartOf, ordered, rangeOf } from "./series.js";

const POINTS = 900;

function nothingYet(batch) {
  if (batch.voided) return empty("A void batch has no trends", "Restore it to get its measurements back.");
  if (!batch.instruments.length) {
    return empty("No measurements yet", [
      "Trends appear with the first one. If it is overdue, look at the ", link("instruments", "/instruments"),
      ", or correct the batch's times."]);
  }
  if (batch.deleted?.length) {
    return empty("No trends are left", "After a deletion a batch cannot be scored again. A backup from before has it whole.");
  }
  return empty("Its spectra have no predictions",
    "Deploy a calibration on its instrument, and then score this batch again.", linkButton("Models", "/models"));
}

function zoomIn(query) {
  const hours = ["from", "to"].map((key) => Number.parseFloat(query.get(key)));
  return hours[0] < hours[1] && hours.every((each) => Math.abs(each) < 1e5) ? hours : null;
}

export default async function (page, batch) {
  const [route, axis] = [routeOf(batch), timeAxis(batch.started_at)];
  const bar = h("div");
  let refresh, annotating;
  page.on(["note", "sample", "resync"], () => (annotating = null));

  function onZoom(range) {
    const [from, to] = range?.map((hours) => hours.toFixed(5)) ?? [];
    page.remember({ from, to });
    refresh?.();
  }

  const onPick = (result) => go(`${route}/monitor`, { result });
  const gallery = new Gallery(page, { onPick, onZoom });
  page.show(bar, gallery.element);

  async function load() {
    const zoom = zoomIn(page.query);
    const [from, to] = zoom?.map((hours) => new Date(Math.max(axis.time(hours), 0)).toISOString()) ?? [];
    annotating ??= annotations(page, route).catch((error) => {
      annotating = null;
      throw error;
    });
    const [trends, marks] = await Promise.all([page.get(`${route}/trends`, { points: POINTS, from, to }), annotating]);
    const series = ordered(trends.series);
    update(bar, [series.length > 0, zoom], ([any]) => (any || zoom ? h(".row",
      h("span.key.muted.small", any ? KEY : "There are no results in these hours."),
      h("span.push.muted.small", any && "Drag to zoom. Click a point for its causes."),
      zoom && button("Whole batch", () => onZoom(null)),
      may("operator") && button("Add a feed or note", () => addNote(batch))) : nothingYet(batch)));
    const range = zoom ?? rangeOf(series, marks.notes, axis);
    await gallery.show(series.map((each) => chartOf(each, axis, marks, { range })));
  }

  const when = (data, type) => (type === "result" ? data.batch === batch.id : data.reactor === batch.reactor);
  refresh = await page.live(["result", "output", "revision", "note", "sample"], load, { when, pause: 1000 });
}
