"""The built-in noise laws, each scaled by the model's R.

With `per="component"` each component draws its own scale or sign; otherwise a measurement shares one.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from outlierbench.lanes.generator import Generator
from outlierbench.lanes.pack import where
from outlierbench.lanes.record import Floats1, Packs1
from outlierbench.models.noise import Per, noise_law
from outlierbench.parts import NonNegative, Positive


@noise_law("gaussian", ratio=0)
def gaussian(clean: Packs1, nominal: Packs1, out: Packs1, outlier: Packs1) -> None:
    """N(0, R): no outliers."""
    for i in range(len(out)):
        out[i], outlier[i] = clean[i] + nominal[i], 0.0


@noise_law("mixture", ratio=0.2)
def mixture(clean: Packs1, nominal: Packs1, out: Packs1, inflation: Positive = 100.0) -> None:
    """A share `ratio` (λ) from N(0, αR), with α the `inflation` (Wang et al. 2018, eq. 39)."""
    for i in range(len(out)):
        out[i] = clean[i] + np.sqrt(inflation) * nominal[i]


@noise_law("student-t")
def student_t(
    clean: Packs1, nominal: Packs1, out: Packs1, rng: Generator, per: Per, dof: Annotated[float, Field(ge=0.2)] = 3.0
) -> None:
    """Student's t with scale matrix R."""
    for i in range(len(out)):
        if i == 0 or per == "component":
            scale = np.sqrt(dof / rng.chisquare(dof))
        out[i] = clean[i] + scale * nominal[i]


@noise_law("cauchy")
def cauchy(clean: Packs1, nominal: Packs1, out: Packs1, rng: Generator, per: Per) -> None:
    """Cauchy with scale matrix R."""
    for i in range(len(out)):
        if i == 0 or per == "component":
            scale = 1 / abs(rng.standard_normal())
        out[i] = clean[i] + scale * nominal[i]


@noise_law("laplace")
def laplace(clean: Packs1, nominal: Packs1, out: Packs1, rng: Generator, per: Per) -> None:
    """Laplace with covariance R."""
    for i in range(len(out)):
        if i == 0 or per == "component":
            scale = np.sqrt(rng.exponential())
        out[i] = clean[i] + scale * nominal[i]


@noise_law("bimodal")
def bimodal(
    clean: Packs1, nominal: Packs1, sd: Floats1, out: Packs1, rng: Generator, per: Per, offset: NonNegative = 5.0
) -> None:
    """N(0, R) shifted by + or − `offset` standard deviations."""
    for i in range(len(out)):
        if i == 0 or per == "component":
            shift = where(rng.random() < 0.5, -offset, offset)
        out[i] = clean[i] + shift * sd[i] + nominal[i]


@noise_law("clutter", ratio=0.2)
def clutter(clean: Packs1, sd: Floats1, out: Packs1, rng: Generator, width: Positive = 30.0) -> None:
    """A share `ratio` replaced by a uniform draw within ± `width` standard deviations."""
    for i in range(len(out)):
        out[i] = clean[i] + sd[i] * rng.uniform(-width, width)


@noise_law("bias", ratio=0.2)
def bias(clean: Packs1, nominal: Packs1, sd: Floats1, out: Packs1, rng: Generator, mean: float = 10.0) -> None:
    """A share `ratio` lengthened, as in blocked ranging, by an exponential of `mean` standard deviations."""
    for i in range(len(out)):
        out[i] = clean[i] + nominal[i] + mean * sd[i] * rng.exponential()


@noise_law("scaled", ratio=0.05)
def scaled(clean: Packs1, nominal: Packs1, out: Packs1, factor: float = 2.0) -> None:
    """A share `ratio` whose mean is multiplied by `factor`, as in WoLF's test."""
    for i in range(len(out)):
        out[i] = factor * clean[i] + nominal[i]
