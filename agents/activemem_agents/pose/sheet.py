"""The marker board as a page to print."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from activemem_vision.geometry import marker

PAPER_MM = {"a4": (297.0, 210.0), "letter": (279.4, 215.9)}
_PIXELS_PER_MM = 20
"""Makes each cell of the pattern a whole number of pixels."""


def marker_pdf(paper: str) -> bytes:
    width, height = (round(side * _PIXELS_PER_MM) for side in PAPER_MM[paper])
    cell = round(marker.SQUARE_M * 1000 / marker.CELLS_PER_SQUARE * _PIXELS_PER_MM)
    pattern = Image.fromarray(np.kron(marker.marker_cells() > 0, np.ones((cell, cell), bool)))
    page = Image.new("1", (width, height), 1)
    left, top = (width - pattern.width) // 2, (height - pattern.height) // 2
    page.paste(pattern, (left, top))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(3 * _PIXELS_PER_MM)
    margin = 12 * _PIXELS_PER_MM
    axes = "activemem marker board. Origin at its centre, x to the right, y up the page, z out of the paper."
    size = (
        f"Print at 100%, not 'fit to page'. The pattern must be {pattern.width // _PIXELS_PER_MM} mm wide, "
        f"and each square {marker.SQUARE_M * 1000:g} mm. Lay it flat on the table."
    )
    draw.text((width / 2, top - margin), axes, 0, font, "mm")
    draw.text((width / 2, top + pattern.height + margin), size, 0, font, "mm")
    document = io.BytesIO()
    page.save(document, "PDF", resolution=_PIXELS_PER_MM * 25.4, title="activemem marker board")
    return document.getvalue()
