// The form in which the endoscopist has the last word on a finding.

import { get, post } from "./api.js";
import { make, sentence, tag, write } from "./dom.js";

const dialog = document.querySelector("#review");
const form = dialog.querySelector("form");
const part = (selector) => dialog.querySelector(selector);

/** Opens the form for the finding with this id, and resolves when it has closed. */
export async function review(procedure, id, picture) {
  const { name, findings } = procedure;
  const finding = findings.find((each) => each.id === id);
  fill(finding, findings, await get("reports/choices", { name }));
  part("img").src = picture;
  const opened = entries();

  // Only what was changed here is sent, so that another screen's entries stand.
  const changes = () =>
    Object.fromEntries(Object.entries(entries()).filter(([key, value]) => value !== opened[key]));
  const edit = (findingId, body) => post("reports/edit", { name, finding: findingId }, body);
  const save = async (more, separatedId) => {
    try {
      if (separatedId) await edit(separatedId, { merged_into: null });
      await edit(id, { ...changes(), ...more });
      dialog.close();
    } catch (error) {
      write(part(".error"), sentence(error.message));
    }
  };

  form.onsubmit = (event) => {
    event.preventDefault();
    save();
  };
  part(".cancel").onclick = () => dialog.close();
  part(".dismiss").onclick = () => save({ dismissed: !finding.review.dismissed, merged_into: null });
  part(".merged").replaceChildren(...finding.merged.map((mergedId) => make("button", {
    type: "button",
    textContent: `Separate #${mergedId}`,
    onclick: () => save({}, mergedId),
  })));

  dialog.showModal();
  part(".fields").scrollTop = 0;
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}

function fill(finding, findings, { diagnoses, locations }) {
  const { dismissed, diagnosis, size_mm, location, remark } = finding.review;
  const others = findings.filter((other) => other !== finding && !other.review.dismissed);
  write(part("h2"), `Finding #${finding.id}, at ${finding.seen}`);
  write(part("figcaption"), `Model: ${finding.model}`);
  write(part(".dismiss"), dismissed ? "Restore" : "Not a polyp");
  write(part(".error"), "");
  part(".choices").replaceChildren(...[...diagnoses, { value: "", title: "Not stated" }]
    .map((each) => choice(each, diagnosis ?? "")));
  part(".merge").hidden = dismissed || others.length === 0;

  const fields = form.elements;
  fields.location.replaceChildren(
    new Option("Not stated", ""),
    ...locations.map(({ title, value }) => new Option(title, value)));
  fields.merged_into.replaceChildren(
    new Option("No other", ""),
    ...others.map(({ id, title, seen }) => new Option(`#${id} ${title}, at ${seen}`, id)));
  fields.size_mm.value = size_mm ?? "";
  fields.location.value = location ?? "";
  fields.remark.value = remark ?? "";
}

function choice({ value, title, shape }, chosen) {
  const label = make("label");
  const radio = make("input", { type: "radio", name: "diagnosis", value, checked: value === chosen });
  label.append(radio, shape ? tag(shape, title) : title);
  return label;
}

/** The form's content as a review, in which an empty field is null. */
function entries() {
  const { diagnosis, size_mm, location, remark, merged_into } = form.elements;
  return {
    diagnosis: diagnosis.value || null,
    size_mm: size_mm.value ? Number(size_mm.value) : null,
    location: location.value || null,
    remark: remark.value.trim() || null,
    merged_into: merged_into.value ? Number(merged_into.value) : null,
  };
}
