import { type IRenderMimeRegistry, MimeModel } from "@jupyterlab/rendermime";
import { UUID } from "@lumino/coreutils";
import { Panel, Widget } from "@lumino/widgets";

import { el } from "../dom";
import type { KernelLink } from "../kernel/kernel-link";
import type { Inspection, Subject } from "../kernel/protocol";
import { note } from "./parts";

// Walking down the cells with the arrow keys asks only about the last one.
const DELAY_MS = 200;

export interface Wish {
  link: KernelLink;
  subject: Subject;
  /** Changes whenever there may be a newer build to show. */
  edition: string;
}

/** Holds the kernel's inspector widget. */
export class InspectorHost extends Panel {
  private asked: { link: KernelLink; ticket: string } | null = null;
  private wish: Wish | null = null;
  private hasFailed = false;
  private timer = 0;

  constructor(private readonly rendermime: IRenderMimeRegistry) {
    super();
    this.showHint();
  }

  inspect(wish: Wish | null): void {
    const before = this.wish;
    this.wish = wish;
    if (wish?.link === before?.link && JSON.stringify(wish?.subject) === JSON.stringify(before?.subject)) {
      if (wish?.edition === before?.edition) return;
      // The same widget keeps its tab and its choices.
      if (!this.hasFailed) return this.asked?.link.send({ do: "update_inspector" });
    }
    this.hasFailed = false;
    clearTimeout(this.timer);
    this.asked?.link.inspected.disconnect(this.receive, this);
    this.asked?.link.send({ do: "inspect", subject: null, ticket: "" });
    this.asked = null;
    if (!wish) return this.showHint();
    this.showNode(note("Waiting for the kernel…"));
    this.timer = window.setTimeout(() => this.ask(wish), DELAY_MS);
  }

  private ask({ link, subject }: Wish): void {
    this.asked = { link, ticket: UUID.uuid4() };
    link.inspected.connect(this.receive, this);
    link.send({ do: "inspect", subject, ticket: this.asked.ticket });
  }

  private receive(_: KernelLink, { ticket, bundle, problem }: Inspection): void {
    if (ticket !== this.asked?.ticket) return;
    const mimeType = bundle && this.rendermime.preferredMimeType(bundle, "any");
    this.hasFailed = !mimeType;
    if (!mimeType) return this.showNode(el("pre", { className: "rtcx-panel-problem" }, problem));
    const renderer = this.rendermime.createRenderer(mimeType);
    this.showOnly(renderer);
    renderer.renderModel(new MimeModel({ data: bundle, trusted: true })).catch(console.error);
  }

  private showHint(): void {
    this.showNode(note("Select a fragment or link cell, or a row above."));
  }

  private showNode(node: HTMLElement): void {
    this.showOnly(new Widget({ node }));
  }

  private showOnly(content: Widget): void {
    for (const old of [...this.widgets]) old.dispose();
    this.addWidget(content);
  }
}
