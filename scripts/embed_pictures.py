"""Draws each SVG of notebooks/pictures/ as a PNG, into the tutorial's cell with the id `picture-NAME`.

    python scripts/embed_pictures.py

Colab shows no SVG, attachment or file beside a notebook, so the cell holds a data URL. The SVG's `<desc>` becomes
the alternative text. It needs Chromium, Playwright, Pillow, and Helvetica, Arial or Liberation Sans.
"""

from __future__ import annotations

import base64
import hashlib
import io
import shutil
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import nbformat

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"
_SCALE = 1.25  # Markdown cannot give a picture's size, so this is also how large it is shown
_COLOURS = 48


def source_of(cell: nbformat.NotebookNode) -> Path | None:
    name = cell.id.removeprefix("picture-")
    return NOTEBOOKS / "pictures" / f"{name}.svg" if name != cell.id else None


def opening(svg: Path) -> str:
    """Return how the cell starts. The digest in it tells whether the SVG has changed since."""
    text = svg.read_text(encoding="utf-8")
    digest, description = hashlib.sha256(text.encode()).hexdigest()[:12], ElementTree.XML(text).findtext("{*}desc")
    return f"<!-- Drawn from pictures/{svg.name}, {digest} -->\n\n![{description}](data:image/png;base64,"


def _draw(page: Any, svg: Path) -> bytes:
    from PIL import Image

    page.set_content(svg.read_text(encoding="utf-8"))
    image = Image.open(io.BytesIO(page.locator("svg").screenshot(omit_background=True)))
    image.quantize(_COLOURS, dither=Image.Dither.NONE).save(png := io.BytesIO(), "png", optimize=True)
    return png.getvalue()


def main() -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-lcd-text"])
        page = chromium.new_page(device_scale_factor=_SCALE)
        for path in sorted(NOTEBOOKS.glob("*.ipynb")):
            notebook = nbformat.read(path, 4)
            for cell in notebook.cells:
                if (svg := source_of(cell)) and not cell.source.startswith(opening(svg)):
                    cell.source = f"{opening(svg)}{base64.b64encode(_draw(page, svg)).decode()})"
                    nbformat.write(notebook, path)
                    print(f"{path.name}: {svg.name}, {len(cell.source) // 1000} kB")


if __name__ == "__main__":
    main()
