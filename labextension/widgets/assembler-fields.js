import { el } from "./dom.js";

/**
 * Labelled lists and text boxes. They are updated in place, so the focus and what is being typed are kept.
 * `choices` holds what the kernel has not answered yet.
 */
export function fieldList(choices) {
  const element = el("div", { class: "rtcx-assembler-fields" });
  let rows = new Map();

  function makeRow({ key, options }) {
    const control = options ? el("select") : el("input", { type: "text", spellcheck: "false" });
    const row = { control, label: el("span"), remark: el("small", { role: "status" }) };
    control.addEventListener("input", () => choices.edit(key, control.value));
    control.addEventListener("change", () => choices.send());
    control.addEventListener("blur", () => choices.sendEdits()); // an edit that was undone fires no change
    return Object.assign(row, { element: el("div", {}, el("label", {}, row.label, control), row.remark) });
  }

  function update(row, field) {
    const { control, label, remark } = row;
    const value = choices.unanswered(field.key) ?? field.value;
    label.textContent = label.title = field.label;
    label.className = field.is_code ? "rtcx-mono" : "rtcx-muted";
    if (field.options) {
      const options = [...(value ? [] : [{ value: "", text: field.prompt, disabled: true }]), ...field.options];
      // Replacing the options would close a list that is open.
      const listed = JSON.stringify(options);
      if (row.listed !== listed) control.replaceChildren(...options.map(({ text, ...rest }) => el("option", rest, text)));
      row.listed = listed;
      control.title = options.find((option) => option.value === value)?.text ?? "";
    } else {
      control.placeholder = control.title = field.suggestion || field.prompt;
    }
    if (control.value !== value || field.options) control.value = value;
    remark.textContent = field.problem || field.note;
    remark.hidden = !remark.textContent;
    row.element.classList.toggle("rtcx-assembler-missing", !value && !field.suggestion);
    row.element.classList.toggle("rtcx-assembler-refused", Boolean(field.problem));
  }

  function show(fields) {
    rows = new Map(fields.map((field) => [field.key, rows.get(field.key) ?? makeRow(field)]));
    const wanted = [...rows.values()].map((row) => row.element);
    for (const old of [...element.children]) if (!wanted.includes(old)) old.remove();
    wanted.forEach((row, i) => element.children[i] === row || element.insertBefore(row, element.children[i] ?? null));
    for (const field of fields) update(rows.get(field.key), field);
  }

  const values = () => Object.fromEntries([...rows].map(([key, { control }]) => [key, control.value]));
  return { element, show, values };
}
