// How an instrument's health and data are shown, and taking it out of service.

import { age } from "../../lib/ageing.js";
import { path, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { dialog } from "../../lib/forms.js";
import { may } from "../../lib/session.js";
import { badge, button, time } from "../../lib/widgets.js";
import { confirmWithReason, reasonField } from "../parts/confirm.js";

export const EVENTS = ["health", "staleness", "gap", "result"];

// The states of NAMUR NE 107.
const HEALTH = {
  normal: ["Normal"],
  maintenance_required: ["◆ Needs maintenance", "uncertain"],
  out_of_specification: ["▲ Out of specification", "uncertain"],
  function_check: ["▼ Function check", "uncertain"],
  failure: ["× Failure", "bad"],
};

export const routeOf = (instrument) => path`/instruments/${instrument.id}`;

export function healthOf({ health, out_of_service: reason }) {
  if (reason) return badge("▼ Out of service", "uncertain");
  return health ? badge(...HEALTH[health] ?? [format.words(health), "uncertain"]) : h("span.muted", "Not reported");
}

export const driverOf = ({ driver, collector }) => (collector ? `${driver}, on the collector ${collector}` : driver);

/** What waits on the way from its driver; nothing if all is delivered. */
export function spoolOf({ spool }) {
  const { waiting, refused } = spool ?? {};
  return [waiting && `${format.count(waiting, "measurement")} waiting`, refused && `${format.count(refused, "item")} set aside`].filter(Boolean).join(", ");
}

export const ageOf = ({ measured_at: moment }) =>
  (moment ? h("span.live", age(moment)) : h("span.muted.whole", "No data yet"));

/** An answer without what changes by the second, so that it is drawn again only for news. */
export const withoutAges = (answer) =>
  JSON.stringify(answer, (key, value) => (key === "age_s" ? undefined : value)).replace(/stale: \d+/g, "");

export const lastError = ({ last_error: error }) => error && [h("div", error.message), h(".muted.small", time(error.at, { seconds: true }))];

export function serviceButton(instrument) {
  const route = routeOf(instrument);
  if (!may("operator")) return "";
  if (instrument.out_of_service) {
    return button("Return to service", () => dialog({
      title: `Return ${instrument.id} to service`,
      submit: "Return to service",
      content: [h("p", `It was taken out with the reason: ${instrument.out_of_service}`), reasonField(false)],
      action: ({ reason }) => post(`${route}/in-service`, reason ? { reason } : undefined),
    }));
  }
  return button("Take out of service", () => confirmWithReason(
    `Take ${instrument.id} out of service`,
    "Its measurements are still stored, but they are never good, feed no trajectory and raise no alarm.",
    "Take out of service",
    (body) => post(`${route}/out-of-service`, body)));
}
