// Importing a site's finished batches: choose files, read the check's report, then store.

import { Problem, post, remove } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { form } from "../../lib/forms.js";
import { may } from "../../lib/session.js";
import { button, empty, heading, panel, problem } from "../../lib/widgets.js";
import { backTo, linkButton } from "../parts/navigation.js";
import { follow, progressOf } from "../parts/progress.js";
import { filePickers, upload } from "./files.js";
import { inFields, optionFields } from "./options.js";
import { isNothing, newText, remarksOf, reportOf } from "./report.js";

const isBusy = ({ state }) => state === "checking" || state === "storing";

export default async function (page) {
  page.title("Import");
  const top = [backTo("Batches", "/batches"),
    heading("Import batches", "Finished batches from tables or an export. They move no live value or alarm.")];
  if (!may("scientist")) return page.show(top, empty("Importing needs a scientist", "Ask one, or sign in as one."));
  const [instruments, reactors, batches, earlier] = await Promise.all(
    ["/instruments", "/reactors", "/batches", "/imports"].map((route) => page.items(route)));
  const pickers = filePickers(instruments);
  const options = optionFields(reactors.map((each) => each.id), batches.map((each) => each.product));
  const outcome = h(".stack", { tabindex: -1 });
  // The import on the service, and whether it has the files that are chosen here.
  let [route, uploaded, storing] = [null, false, false];

  function discard() {
    if (route) remove(route).catch(() => {}); // If this fails, the service lets it go after an hour.
    [route, uploaded] = [null, false];
  }

  function present(title, ...content) {
    fill(outcome, panel(title, content)).scrollIntoView({ block: "nearest" });
    outcome.focus({ preventScroll: true });
  }

  /** Run `work` with the form locked and a progress bar shown. */
  async function whileBusy(title, work) {
    const [progress, stopping] = [progressOf(), new AbortController()];
    const signal = AbortSignal.any([page.signal, stopping.signal]);
    present([title, button("Stop", () => stopping.abort())], progress.element);
    fields.disabled = true;
    try {
      const ended = await work(progress, signal);
      if (ended.error) present("This cannot be imported yet", problem(new Problem(422, inFields(ended.error))), remarksOf(ended));
      else if (ended.state === "done") showDone(ended);
      else showChecked(ended);
    } catch (error) {
      if (page.signal.aborted) return;
      discard();
      const kept = storing ? "What was stored stays. Checking and importing again completes it." : "Nothing was stored.";
      present("Stopped", !stopping.signal.aborted && problem(error), h("p", kept));
    } finally {
      fields.disabled = storing = false;
    }
  }

  const watch = (progress, signal) =>
    follow(route, signal, isBusy, (state) => progress.show(state.progress, state.step ?? "Starting"));

  function check() {
    const { files, wishes } = pickers.read();
    return whileBusy("Checking", async (progress, signal) => {
      if (!uploaded) {
        discard();
        route = `/imports/${(await post("/imports")).id}`;
        progress.show(0, "Uploading");
        await upload(route, files, signal, (share) => progress.show(share, "Uploading"));
        uploaded = true;
      }
      await post(`${route}/check`, { ...wishes, ...options.read() });
      return watch(progress, signal);
    });
  }

  const store = (begin) => whileBusy("Importing", async (progress, signal) => {
    storing = true;
    if (begin) await post(`${route}/store`);
    return watch(progress, signal);
  });

  function showChecked(checked) {
    const { report } = checked;
    present("3. Read the report, then import",
      isNothing(report) ? h("p", "The service already has all of this.") : [
        h("p", h("strong", `Would import ${newText(report)}.`), " Nothing is stored yet, and an import cannot be undone."),
      ],
      remarksOf(checked),
      h("div", button("Import", () => store(true), { class: "primary" })),
      reportOf(checked));
  }

  function showDone(done) {
    [route, uploaded] = [null, false];
    present("Imported", h("p", h("strong", `Imported ${newText(done.report)}.`), " Next, tick the good ones and build a trajectory."),
      h("div", linkButton("Go to the batches", "/batches", {}, true)), reportOf(done));
  }

  const fields = h("fieldset.stack.plain",
    panel("1. Choose the files", h("p.muted", "CSV, text or Excel, up to 1 GiB in all."), pickers.elements),
    panel("2. Say how to read them", options.element),
    h(".row", h("button.primary", "Check"), h("span.muted", "A check stores nothing, and says what else it needs to know.")));
  // A report holds only for the files and the options that it was made from.
  fields.addEventListener("input", ({ target }) => {
    if (target.type === "file") uploaded = false;
    fill(outcome);
  });
  page.cleanup(() => storing || discard());
  page.show(top, form(fields, null, check), outcome);

  for (const each of earlier) {
    if (each.state === "storing") route = `/imports/${each.id}`;
    else if (each.state !== "done") await remove(`/imports/${each.id}`);
  }
  if (route) store(false);
}
