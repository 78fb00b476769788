// Uploads a model as soon as it is selected or dropped, unless the fields for its data are open.
"use strict";

const form = document.querySelector("form.drop");
const showStatus = (message) => (form.querySelector("[role=status]").textContent = message);
const FIELD_PATTERNS = {
  map: /\.(mrc|map|ccp4)(\.(gz|bz2|xz))?$/i,
  reflections: /(\.mtz|[-_]sf\.cif|sf\.ent)(\.gz)?$/i,
};

/** Cancel the submit `event` if a file exceeds the limit of its field. */
function checkFileSizes(event) {
  for (const { files, dataset } of form.querySelectorAll("[type=file]")) {
    if (files[0]?.size > dataset.maxBytes) {
      event.preventDefault();
      return showStatus(`${files[0].name} is over ${dataset.maxBytes / 1e6} MB.`);
    }
  }
  showStatus(`Checking ${form.model.files[0].name}…`);
}

/** Submit a model alone at once. With data, the user may have more fields to fill in. */
function submitUnlessDataFollows() {
  if (form.model.files.length && !form.querySelector("details").open) form.requestSubmit();
}

/** Put each of the dropped `files` in the field that its extension indicates. */
function assignFiles(files) {
  const fields = files.map(
    ({ name }) => Object.keys(FIELD_PATTERNS).find((key) => FIELD_PATTERNS[key].test(name)) ?? "model",
  );
  if (new Set(fields).size < fields.length) return showStatus("Give one model at a time.");
  fields.forEach((field, index) => {
    const transfer = new DataTransfer();
    transfer.items.add(files[index]);
    form[field].files = transfer.files;
    if (field !== "model") form.querySelector("details").open = true;
  });
  submitUnlessDataFollows();
}

if (form) {
  form.addEventListener("submit", checkFileSizes);
  form.model.addEventListener("change", submitUnlessDataFollows);
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    assignFiles([...event.dataTransfer.files]);
  });
  addEventListener("pageshow", () => showStatus(""));
}
