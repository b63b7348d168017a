// The files of an import: choosing them, and sending them to the service.

import { Problem, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { field, values } from "../../lib/forms.js";
import { button } from "../../lib/widgets.js";

const MOST_BYTES = 2 ** 30;
const TABLES = ["batch_tables", "samples", "notes"];
const EXPORT_MARK = "contents.csv";
const AT_ONCE = 4;

const nameOf = (file) => file.webkitRelativePath || file.name;
const picker = (label, name, more) => field(label, name, { type: "file", multiple: true, ...more });

function sourceRow(instruments) {
  return h(".fields",
    field("Instrument", "instrument", { options: instruments.map(({ id, reactor }) => [id, `${id} (${reactor})`]) }),
    picker("Tables of measurements", "tables", { hint: "Variables or spectra, a row for each time." }),
    picker("Or a folder", "folder", { webkitdirectory: true, hint: "Of spectra, of a folder for each batch, or an export." }));
}

/** The controls, and `read()`, which gives the files by name and the wishes that name them. */
export function filePickers(instruments) {
  const sources = h(".stack", sourceRow(instruments));
  const tables = h(".fields",
    picker("Batch tables", "batch_tables", { hint: "A row for each batch: dates, product, mark, outcomes." }),
    picker("Samples", "samples", { hint: "Laboratory values, with batch and time." }),
    picker("Feeds and notes", "notes", { hint: "With batch, time, kind and amount." }));
  const another = button("+ Another instrument", () => sources.append(sourceRow(instruments)), { class: "quiet" });

  function read() {
    const files = new Map();
    const wishes = { paths: [], instruments: [] };
    function take(file) {
      const [name, twin] = [nameOf(file), files.get(nameOf(file))];
      if (twin && (twin.size !== file.size || twin.lastModified !== file.lastModified)) {
        throw new Problem(422, `two different files are called ${name}: rename one`);
      }
      if (name.split("/").length > 3) throw new Problem(422, `${name} lies too deep: choose the folder that holds the batches' folders`);
      files.set(name, file);
      return name;
    }
    for (const row of sources.children) {
      const { instrument, tables: own, folder } = values(row);
      const inside = (folder ?? []).filter((file) => !/(^|\/)\./.test(nameOf(file))).map(take);
      const top = inside[0]?.split("/")[0];
      const paths = [...(own ?? []).map(take), ...(top ? [top] : [])];
      wishes.paths.push(...paths);
      if (!inside.includes(`${top}/${EXPORT_MARK}`)) wishes.instruments.push(...paths.map(() => instrument));
    }
    for (const key of TABLES) wishes[key] = (values(tables)[key] ?? []).map(take);
    const bytes = [...files.values()].reduce((sum, file) => sum + file.size, 0);
    if (!files.size) throw new Problem(422, "there is nothing to import: choose at least one file");
    if (bytes > MOST_BYTES) {
      throw new Problem(413, `the files have ${Math.ceil(bytes / 2 ** 20)} MiB, and the limit is ${MOST_BYTES / 2 ** 20}: `
        + "import them in parts, or with the command brothwatch import");
    }
    return { files, wishes };
  }

  return { elements: [sources, h("div", another), tables], read };
}

export async function upload(route, files, signal, onProgress) {
  const waiting = [...files];
  let done = 0;
  async function sender() {
    while (waiting.length) {
      signal.throwIfAborted();
      const [label, file] = waiting.shift();
      const folder = label.split("/");
      const name = folder.pop();
      try {
        await file.slice(0, 1).arrayBuffer().catch(() => {
          throw new Problem(422, `${label} has changed since it was chosen: choose it again`);
        });
        await post(`${route}/files`, file, { name, folder });
      } catch (error) {
        waiting.length = 0;
        throw error;
      }
      onProgress(++done / files.size);
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, sender));
}
