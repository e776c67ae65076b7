"""Triangular transport maps, which let the components of a mixture follow curved ridges and funnels.

A map takes a standard normal *latent* vector u to a component's whitened coordinates y, one coordinate at a time:

    y_i = p_i(y_0, …, y_(i-1)) + σ_i (t_i + √(1 + t_i²)) u_i,    t_i = Σ_(j<i) h_ij u_j.

The polynomial p_i is the centre line of a ridge, and t_i varies its width. The inverse and the Jacobian determinant are
explicit, so the density is exact whatever the coefficients are.
"""

from typing import NamedTuple

import numpy as np

from hpcuq.runtime.jit_cache import inline_kernel, kernel
from hpcuq.runtime.simd import Lanes, broadcast, load, sqrt, store
from hpcuq.sampling.proposals.protocol import Tree


class TriangularMaps(NamedTuple):
    """One map per component. The *terms* of the polynomials are 1 and then, for each i, y_i and its products."""

    term_factors: np.ndarray  # (terms, 2): the two earlier terms that a product multiplies
    linear_terms: np.ndarray  # (variables + 1,): the index of each y_i among the terms, then the number of terms
    coefficients: np.ndarray  # (components, variables, terms): p_i, of which only the terms before y_i are read
    sds: np.ndarray  # (components, variables): σ
    width_slopes: np.ndarray  # (components, variables, variables): h, strictly lower triangular

    @classmethod
    def create_empty(cls) -> TriangularMaps:
        """Create the value that a mixture of Gaussians has in place of maps."""
        return cls(
            term_factors=np.zeros((0, 2), np.int64),
            linear_terms=np.zeros(0, np.int64),
            coefficients=np.zeros((0, 0, 0)),
            sds=np.zeros((0, 0)),
            width_slopes=np.zeros((0, 0, 0)),
        )

    def elongate(self, factor: float) -> TriangularMaps:
        """Multiply the sd of y_0 by `factor`, and keep the distribution of the other coordinates given y_0."""
        factors = np.r_[factor, np.ones(self.sds.shape[1] - 1)]
        return self._replace(sds=self.sds * factors, width_slopes=self.width_slopes * factors)

    def append_maps(self, other: TriangularMaps, selection: slice) -> TriangularMaps:
        """Return these maps and a `selection` of `other`, which has the same terms."""
        return self._replace(
            coefficients=np.concatenate([self.coefficients, other.coefficients[selection]]),
            sds=np.concatenate([self.sds, other.sds[selection]]),
            width_slopes=np.concatenate([self.width_slopes, other.width_slopes[selection]]),
        )


def serialize_maps(maps: TriangularMaps) -> Tree:
    """The keys are part of the file format."""
    return {
        "term_factors": maps.term_factors,
        "linear_terms": maps.linear_terms,
        "coefficients": maps.coefficients,
        "sds": maps.sds,
        "width_slopes": maps.width_slopes,
    }


def deserialize_maps(tree: Tree) -> TriangularMaps:
    return TriangularMaps(
        term_factors=tree["term_factors"],
        linear_terms=tree["linear_terms"],
        coefficients=tree["coefficients"],
        sds=tree["sds"],
        width_slopes=tree["width_slopes"],
    )


@kernel
def map_to_latent(
    maps: TriangularMaps, component: int, coordinates: np.ndarray, terms: np.ndarray, determinant: np.ndarray
) -> None:
    """Overwrite y in `coordinates` with u, and store det(∂u / ∂y) · Π σ_i in row 0 of `determinant`."""
    product = broadcast(1.0)
    store(terms, 0, 1.0)
    for i in range(maps.sds.shape[1]):
        value = load(coordinates, i)
        centre, width_argument = _predict_coordinate(maps, component, i, terms, coordinates)
        inverse_width = sqrt(1 + width_argument * width_argument) - width_argument
        store(coordinates, i, (value - centre) * inverse_width * (1 / maps.sds[component, i]))
        product *= inverse_width
        _append_terms(maps, i, value, terms)
    store(determinant, 0, product)


@kernel
def map_from_latent(maps: TriangularMaps, component: int, coordinates: np.ndarray, terms: np.ndarray) -> None:
    """Overwrite u in `coordinates` with y."""
    size = maps.sds.shape[1]
    store(terms, 0, 1.0)
    for i in range(size):
        centre, width_argument = _predict_coordinate(maps, component, i, terms, coordinates)
        width = sqrt(1 + width_argument * width_argument) + width_argument
        _append_terms(maps, i, centre + maps.sds[component, i] * width * load(coordinates, i), terms)
    for i in range(size):
        store(coordinates, i, load(terms, maps.linear_terms[i]))


@inline_kernel
def _predict_coordinate(
    maps: TriangularMaps, component: int, index: int, terms: np.ndarray, latent: np.ndarray
) -> tuple[Lanes, Lanes]:
    """Return p_i and t_i for i = `index`."""
    centre = broadcast(0.0)
    for term in range(maps.linear_terms[index]):
        centre += maps.coefficients[component, index, term] * load(terms, term)
    width_argument = broadcast(0.0)
    for j in range(index):
        width_argument += maps.width_slopes[component, index, j] * load(latent, j)
    return centre, width_argument


@inline_kernel
def _append_terms(maps: TriangularMaps, index: int, value: Lanes, terms: np.ndarray) -> None:
    """Store y_i = `value` for i = `index`, and the products that follow it."""
    store(terms, maps.linear_terms[index], value)
    for term in range(maps.linear_terms[index] + 1, maps.linear_terms[index + 1]):
        store(terms, term, load(terms, maps.term_factors[term, 0]) * load(terms, maps.term_factors[term, 1]))
