"""One spectrum, as the reader of any instrument's format gives it."""

from dataclasses import dataclass, replace

import numpy as np

_UNITS = {"1/cm": "cm-1", "wn": "cm-1", "xwaven": "cm-1", "xramans": "cm-1", "nanometers": "nm", "xnmetr": "nm"}
_UNITS |= {"yabsrb": "absorbance", "ytrans": "transmittance", "yreflec": "reflectance", "yarb": "arbitrary units"}
_UNITS |= {"ykmonk": "kubelka-munk", "xmunits": "m/z"}
_UNITS |= {"cm^-1": "cm-1"}


@dataclass
class Spectrum:
    x: np.ndarray
    y: np.ndarray
    x_unit: object
    y_unit: object
    is_continuous: bool = False  # the file says that it is no list of peaks, however uneven its points

    def with_distinct_points(self) -> "Spectrum":
        """A position that is given more than once, as in a curve that was traced from paper, gets its mean."""
        x, first, places = np.unique(self.x, return_index=True, return_inverse=True)
        if len(x) == len(self.x):
            return self
        y = np.bincount(places, self.y) / np.bincount(places)
        order = slice(None, None, -1 if first[0] > first[-1] else 1)
        return replace(self, x=x[order], y=y[order])

    @property
    def units(self) -> str:
        if self.x_unit is None and self.y_unit is None:
            return "unknown"
        y, x = (_UNITS.get(str(unit).lower(), str(unit).lower()) for unit in (self.y_unit, self.x_unit))
        percent = y in ("transmittance", "reflectance") and np.median(self.y) > 2
        return f"{'% ' if percent else ''}{y} against {x}"
