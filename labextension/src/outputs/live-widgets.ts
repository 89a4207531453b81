import type { ISessionContext } from "@jupyterlab/apputils";
import { type IRenderMimeRegistry, MimeModel } from "@jupyterlab/rendermime";
import { Signal } from "@lumino/signaling";
import { Panel, type Widget } from "@lumino/widgets";

import { soon } from "../soon";
import { WIDGET_TYPE } from "./bundle";

/**
 * Knows which widgets are alive in the open notebooks and consoles, and draws them with ipywidgets' own renderer.
 * A widget's id is that of its comm, and is unique, so an output need not know which notebook it is in.
 */
export class LiveWidgets {
  /** Widgets may have come or gone. */
  readonly changed = new Signal<this, void>(this);
  private readonly hosts = new Map<Widget, { session: ISessionContext; rendermime: IRenderMimeRegistry }>();
  private readonly announce = soon(() => this.changed.emit());

  addHost(owner: Widget, session: ISessionContext, rendermime: IRenderMimeRegistry): void {
    this.hosts.set(owner, { session, rendermime });
    // Restoring widgets after a reload has no signal of its own, but the kernel's status follows each step of it.
    session.iopubMessage.connect(this.announce, owner);
    session.statusChanged.connect(this.announce, owner);
    session.kernelChanged.connect(this.announce, owner);
    owner.disposed.connect(() => {
      this.hosts.delete(owner);
      this.announce();
    });
  }

  isAlive(id: string): boolean {
    return this.rendermimeFor(id) !== undefined;
  }

  /** Null if the widget cannot be drawn. */
  async draw(id: string): Promise<Widget | null> {
    const renderer = this.rendermimeFor(id)?.createRenderer(WIDGET_TYPE);
    if (!renderer) return null;
    // It gets a copy, because it erases the id when the widget closes.
    const data = { [WIDGET_TYPE]: { version_major: 2, version_minor: 0, model_id: id } };
    await renderer.renderModel(new MimeModel({ data, trusted: true }));
    const isEmpty = renderer instanceof Panel && !renderer.widgets.length;
    // anywidget gives up on a widget whose script has not loaded in two seconds, as can happen on a busy machine.
    if (!isEmpty && !renderer.node.querySelector(".jupyter-widgets-error-widget")) return renderer;
    renderer.dispose(); // it holds only an error text
    return null;
  }

  private rendermimeFor(id: string): IRenderMimeRegistry | undefined {
    for (const { session, rendermime } of this.hosts.values()) {
      if (session.session?.kernel?.hasComm(id) && rendermime.getFactory(WIDGET_TYPE)) return rendermime;
    }
  }
}
