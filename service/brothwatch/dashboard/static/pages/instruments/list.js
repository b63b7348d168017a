// Every instrument, with its health and the age of its data.

import { post } from "../../lib/api.js";
import { h, update } from "../../lib/dom.js";
import { may } from "../../lib/session.js";
import { button, empty, heading, link, panel, quality, reactorLink, toast } from "../../lib/widgets.js";
import { cards } from "../parts/cards.js";
import { confirm } from "../parts/confirm.js";
import { showLinks } from "./links.js";
import { EVENTS, ageOf, driverOf, healthOf, lastError, routeOf, serviceButton, spoolOf, withoutAges } from "./parts.js";

const instrumentTable = (instruments) => cards([
  ["Instrument", (each) => link(each.id, routeOf(each)), "name"],
  ["Reactor", (each) => reactorLink(each.reactor)],
  ["Driver", driverOf, "slight"],
  ["Health", (each) => [h("span.live", healthOf(each)), each.message && h(".muted.small", each.message)]],
  ["Data", (each) => each.measured_at && [h("span.live", quality(each.quality, each.reasons)), h(".muted.small", spoolOf(each))]],
  ["Data age", ageOf, "number"],
  ["Gaps", (each) => each.errors.gaps, "number slight"],
  ["Last error", lastError, "wide"],
  may("operator") && ["", serviceButton, "actions"],
], instruments);

function summary(instruments) {
  const troubled = instruments.filter((each) => each.quality !== "good" || ![null, "normal"].includes(each.health)).length;
  return troubled ? `${troubled} of ${instruments.length} need a look` : "All are delivering good data";
}

export default async function (page) {
  page.title("Instruments");
  const [body, links] = [h(".stack"), h(".stack.links")];
  let refresh;

  async function reload() {
    const report = await confirm("Read the plant file again",
      "Instruments that are unchanged run on. A file with a mistake changes nothing.", "Read it", () => post("/plant/reload"));
    if (!report) return;
    const changes = ["added", "changed", "removed"].filter((key) => report[key].length).map((key) => `${key} ${report[key].join(", ")}`);
    const stranded = report.stranded_deployments.length ? " Some deployments have lost their instrument." : "";
    toast(`The plant file was read: ${changes.join("; ") || "nothing changed"}.${stranded}`);
    refresh();
  }

  page.show(heading("Instruments", "Health as in NAMUR NE 107, and how fresh each one's data are.",
    may("administrator") && button("Reload the plant file", reload)), h(".stack", body, links));
  refresh = await page.live(EVENTS, async () => {
    const instruments = await page.items("/instruments");
    update(body, withoutAges(instruments), () => (instruments.length
      ? panel(h("span.live", summary(instruments)), instrumentTable(instruments))
      : empty("No instruments", "Add reactors and their instruments to the plant file. An administrator then reloads it here.")));
  }, { pause: 1500 });
  page.every(5000, refresh);
  await showLinks(page, links);
}
