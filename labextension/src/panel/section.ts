import { caretDownIcon } from "@jupyterlab/ui-components";
import { Signal } from "@lumino/signaling";
import { Panel, Widget } from "@lumino/widgets";

import { el } from "../dom";
import { span } from "./parts";

/** A heading that folds what is under it. */
export class Section extends Panel {
  readonly toggled = new Signal<this, void>(this);
  private readonly summaryText = span("summary");
  private readonly toggle: HTMLButtonElement;

  constructor(
    readonly name: string,
    readonly body = new Widget(),
    tool?: HTMLElement,
  ) {
    super();
    this.addClass("rtcx-panel-section");
    this.node.dataset.section = name;
    const caret = caretDownIcon.element({ tag: "span", className: "rtcx-panel-caret" });
    this.toggle = el(
      "button",
      { className: "rtcx-panel-toggle", onclick: () => this.flip() },
      caret,
      span("heading", name),
      this.summaryText,
    );
    this.addWidget(new Widget({ node: el("header", {}, el("h3", {}, this.toggle), tool) }));
    body.addClass("rtcx-panel-body");
    this.addWidget(body);
    this.isOpen = true;
  }

  get isOpen(): boolean {
    return !this.body.isHidden;
  }

  set isOpen(wanted: boolean) {
    this.body.setHidden(!wanted);
    this.toggleClass("rtcx-mod-open", wanted);
    this.toggle.setAttribute("aria-expanded", String(wanted));
  }

  /** A few words beside the heading, which show when it is folded too. */
  set summary(text: string) {
    if (text !== this.summaryText.textContent) this.summaryText.textContent = text;
  }

  private flip(): void {
    this.isOpen = !this.isOpen;
    this.toggled.emit();
  }
}
