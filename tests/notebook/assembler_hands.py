"""Works an assembler with the messages that its page sends."""

from rtcx_lab.notebook.session.workspace import workspace_of
from rtcx_lab.notebook.widgets.assembler.widget import Assembler


class Hands:
    def __init__(self, notebook, first=None):
        self.notebook = notebook
        self.widget = Assembler(workspace_of(notebook.shell), notebook.shell.user_ns, first)

    @property
    def fields(self):
        """By label."""
        return {field["label"]: field for field in (*self.widget.form["link"], *self.widget.form["launch"])}

    def do(self, action, **details):
        self.widget.act({"do": action, **details})
        return self.widget

    def look(self):
        self.do("refresh")
        return self.fields

    def choose(self, label, value):
        key = "guarded" if label == "guarded" else self.fields[label]["key"]
        return self.do("choose", values={key: value}, id="any")

    def click(self):
        """Returns the message of a click on Launch."""
        shown = {field["key"]: field["value"] for field in self.fields.values()}
        return {"turn": self.widget.turn, "shown": {**shown, "guarded": "on" if self.widget.form["guarded"] else ""}}

    def launch(self):
        return self.do("launch", **self.click()).result

    def run(self, *cells):
        for cell in cells:
            self.notebook.run(cell)
        return self.look()
