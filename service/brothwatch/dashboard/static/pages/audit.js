// The audit trail: who changed what, when and why.

import { get, url } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { field, form } from "../lib/forms.js";
import { may } from "../lib/session.js";
import { button, empty, heading, panel, time } from "../lib/widgets.js";
import { cards } from "./parts/cards.js";

const SUBJECTS = [
  [null, "Anything"], ["alarms", "Alarms"], ["batches", "Batches"], ["deployments", "Deployments"],
  ["instruments", "Instruments"], ["limits", "Limits"], ["loop_tests", "Loop tests"], ["models", "Models"],
  ["notes", "Feeds and notes"], ["samples", "Samples"], ["principals", "Accounts"], ["tokens", "Tokens and sign-ins"],
  ["lease", "Takeovers"], ["plant", "Need for approval"], ["retention", "Retention"], ["deletions", "Deletions"],
];
const FILTERS = ["who", "subject", "from", "to"];
const isTime = (key) => key === "time" || key.endsWith("_at") || key.endsWith("_until");
const isEmpty = (value) => value == null || value === false || JSON.stringify(value) === "{}";

function shown(key, value) {
  if (value == null) return "none";
  if (isTime(key)) return format.time(value / 1000, { seconds: true });
  return typeof value === "string" ? value : JSON.stringify(value);
}

function differences({ old, new: after }) {
  const lines = Object.keys(after)
    .filter((key) => (old ? JSON.stringify(old[key]) !== JSON.stringify(after[key]) : !isEmpty(after[key])))
    .map((key) => h("div", h("span.muted", `${format.words(key)}: `),
      old && [h("span.side", shown(key, old[key])), " → "], h("span.side", shown(key, after[key]))));
  if (old) return lines.length ? lines : null;
  return h("details", h("summary", "New"), lines);
}

/** A batch's key means nothing to a reader, so its name comes with it. */
const subject = ({ subject: key, new: after }) => (key.startsWith("batches/") ? `${key} (${after.id})` : key);

const entries = (changes) => cards([
  ["Entry", (each) => each.id, "number"],
  ["When", (each) => time(each.at, { seconds: true })],
  ["Who", (each) => each.who],
  ["Did", (each) => format.sentence(each.action), "whole"],
  ["To", subject],
  ["Change", differences, "wide"],
  ["Reason", (each) => each.reason && h(".prose", each.reason)],
], changes);

function verdict({ intact, entries: count, seal, faults }) {
  if (!intact) return h(".problem", { role: "alert" }, "The trail or the records have been tampered with:", faults.map((each) => h("div", each)));
  return h("p.notice", { role: "status" }, `All ${count} entries are intact, and the records agree with them. The last seal is `, h("span.id", seal), ".");
}

export default async function (page) {
  page.title("Audit trail");
  if (!may("scientist")) return page.show(empty("The audit trail needs a scientist", "Ask one, or sign in as one."));
  let wanted = Object.fromEntries(FILTERS.map((key) => [key, page.query.get(key)]));
  const [checked, list, exporting] = [h("div"), h(".stack"), h("a.button", { download: "audit.csv" }, "Export CSV")];

  async function load(before = [], after = null) {
    const { items, next } = await page.get("/audit", { ...wanted, newest_first: true, limit: 100, after });
    const all = [...before, ...items];
    exporting.href = url("/audit.csv", wanted);
    fill(list, all.length ? panel("Newest first", entries(all)) : empty("No such change", "Widen the filter."),
      next && h(".row", button("Show older entries", () => load(all, next))));
  }

  page.show(
    heading("Audit trail", "Every change other than a measurement.", exporting,
      button("Verify", async () => fill(checked, verdict(await get("/audit/verification"))))),
    checked,
    panel("Filter", form(h(".fields",
      field("Who", "who", { value: wanted.who }),
      field("Changes to", "subject", { options: SUBJECTS, value: wanted.subject }),
      field("From", "from", { type: "time", value: wanted.from }),
      field("To", "to", { type: "time", value: wanted.to })),
    h(".row", h("button", { type: "submit" }, "Show")),
    (values) => (page.remember(wanted = values), load()))),
    list);
  await load();
}
