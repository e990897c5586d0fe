"""A report's parts, and the one HTML file that they make."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurolcs import __version__

SIGNATURE = '<meta name="generator" content="neurolcs report">'  #: in every page's first lines
THIRD, HALF, WHOLE = 3.5, 5.3, 10.8  #: widths of pictures, in inches
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  #: for a Text of the user's
_STYLE = {
    "svg.fonttype": "none",  # the browser has fonts for scripts that matplotlib's lack
    "svg.hashsalt": "neurolcs",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a939c",
    "axes.formatter.useoffset": False,
}


@dataclass(frozen=True)
class Picture:
    caption: str
    plot: Callable[[Axes], None]
    width: float
    height: float

    def address(self) -> str:
        """The plot as an SVG data URL."""
        content = io.BytesIO()
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = Figure((self.width, self.height), layout="constrained")
            self.plot(figure.subplots())
            figure.savefig(content, format="svg", dpi=130, metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()


def strips_height(image_shape: Sequence[int], n_strips: int) -> float:
    """The inches that strips of a dozen images need across the whole page."""
    aspect = (image_shape[0] + 2) / (image_shape[1] + 2)
    return 0.5 + n_strips * min(max(0.8 * aspect, 0.25), 1.6)


@dataclass(frozen=True)
class Listing:
    """A table. A cell is a text, or a list of lines."""

    rows: Sequence[Mapping[str, object]]
    fixed_width: Sequence[str] = ()  #: the columns that hold bits


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    pictures: Sequence[Picture] = ()
    listing: Listing | None = None
    facts: Mapping[str, object] = field(default_factory=dict)


@dataclass
class Page:
    title: str
    facts: dict[str, object] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  #: what a reader must know to trust the rest
    sections: list[Section] = field(default_factory=list)

    def html(self) -> str:
        environment = Environment(
            loader=PackageLoader("neurolcs.reports", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        template = environment.get_template("page.html")
        return template.render(page=self, signature=SIGNATURE, version=__version__)
