import { el } from "./dom.js";

/** Labelled lists and text boxes. They are updated in place, so the focus and what is being typed are kept. */
export function fieldList(onChoice) {
  const element = el("div", { class: "rtcx-assembler-fields" });
  let rows = new Map();

  function makeRow({ key, options }) {
    const control = options ? el("select") : el("input", { type: "text", spellcheck: "false" });
    const row = { control, label: el("span"), isEdited: false };
    control.addEventListener("input", () => (row.isEdited = !options));
    control.addEventListener("change", () => {
      row.isEdited = false;
      onChoice(key, control.value);
    });
    return Object.assign(row, { element: el("label", {}, row.label, control) });
  }

  function update({ control, label, isEdited }, field) {
    label.textContent = field.label;
    label.title = field.title ?? field.label;
    label.className = field.isWord ? "rtcx-muted" : "rtcx-mono";
    if (field.options) {
      const unset = field.value ? [] : [{ value: "", text: field.placeholder, disabled: true }];
      const options = [...unset, ...field.options].map(({ value, text, disabled }) => el("option", { value, disabled }, text));
      control.replaceChildren(...options);
    } else {
      control.placeholder = field.placeholder ?? "";
    }
    if (!isEdited) control.value = field.value ?? "";
    control.classList.toggle("rtcx-assembler-missing", !field.value);
  }

  function show(fields) {
    rows = new Map(fields.map((field) => [field.key, rows.get(field.key) ?? makeRow(field)]));
    const wanted = [...rows.values()].map((row) => row.element);
    for (const old of [...element.children]) if (!wanted.includes(old)) old.remove();
    wanted.forEach((row, i) => element.children[i] === row || element.insertBefore(row, element.children[i] ?? null));
    for (const field of fields) update(rows.get(field.key), field);
  }

  return { element, show };
}
