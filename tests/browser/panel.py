"""The side panel, as a test sees it."""


class Panel:
    def __init__(self, lab):
        lab.command("rtcx-lab:show-panel")
        self.root = lab.page.get_by_role("region", name="CUDA Panel")

    def section(self, name):
        return self.root.locator(f"[data-section={name}]")

    def heading(self, name):
        return self.section(name).locator(".rtcx-panel-toggle")

    def names(self, section):
        return self.section(section).locator(".rtcx-panel-name")

    def row(self, name):
        return self.root.locator(".rtcx-panel-row").filter(has=self.root.page.get_by_text(name, exact=True))

    @property
    def inspector(self):
        return self.section("Inspector").locator(".jupyter-widgets .rtcx, .rtcx-output .rtcx").first
