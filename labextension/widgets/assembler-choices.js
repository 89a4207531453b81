/** The user's choices that the kernel has not answered yet. `onChange` is called when there may be more or none. */
export function pendingChoices(model, onChange) {
  const values = new Map();
  let awaited = null; // the id of the message that holds them all, if one does

  // Each message repeats what is unanswered, so one that is lost to Stop loses no choice.
  function send() {
    if (!values.size) return;
    awaited = String(Math.random());
    model.send({ do: "choose", values: Object.fromEntries(values), id: awaited });
  }

  return {
    send,
    sendEdits: () => awaited ?? send(),
    edit(key, value) {
      values.set(key, value);
      awaited = null;
      onChange();
    },
    answered(id) {
      if (id && id === awaited) values.clear();
    },
    unanswered: (key) => values.get(key),
    isSettled: () => !values.size,
  };
}
