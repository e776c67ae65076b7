"""Void fraction in a uniformly heated tube, on the subcooled-boiling closures of the bundled BFBT channel.

P1008 and P1012 act as they do in the channel. `tube_slip` multiplies the drift velocity and the excess of the
distribution parameter over 1, both Ishii's for churn flow in a round tube. Nothing is tuned to the measurements.
"""

from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np
import seuif97

from hpcuq.examples.bfbt import channel

TEST_CONDITIONS = ("pressure", "mass_flux", "heat_flux", "diameter", "inlet_temperature")
CRITICAL_PECLET_NUMBER = 70_000  # Saha and Zuber: above it, bubble departure is hydrodynamically controlled
DEPARTURE_NUSSELT_NUMBER = 455  # Saha and Zuber


class Tube(NamedTuple):
    """The quantities of one test that no parameter changes. SI units; subcoolings are divided by the latent heat."""

    mass_flux: float
    liquid_density: float
    vapour_density: float
    inlet_subcooling: float
    departure_subcooling: float
    drift_velocity: float
    distribution_excess: float  # C0 - 1


def compute_void(parameters: dict[str, float], conditions: dict[str, np.ndarray]) -> dict[str, list[float]]:
    """Return the void in per cent at each row's equilibrium `quality`. `describe_tube` lists the other conditions."""
    tests = zip(*[conditions[name].tolist() for name in TEST_CONDITIONS])
    rows = zip(tests, conditions["quality"].tolist())
    return {"void": [100 * compute_void_fraction(parameters, describe_tube(*test), quality) for test, quality in rows]}


def compute_void_fraction(parameters: dict[str, float], tube: Tube, equilibrium_quality: float) -> float:
    """Zuber and Findlay's α = j_g / (C0 j + V_gj)."""
    departure_subcooling = tube.departure_subcooling / parameters["P1012"]
    quality = channel.flow_quality(
        equilibrium_quality, tube.inlet_subcooling, departure_subcooling, parameters["P1008"]
    )
    vapour_flux = tube.mass_flux * quality / tube.vapour_density
    total_flux = vapour_flux + tube.mass_flux * (1 - quality) / tube.liquid_density
    slip_velocity = tube.distribution_excess * total_flux + tube.drift_velocity
    return vapour_flux / (total_flux + parameters["tube_slip"] * slip_velocity)


@lru_cache(maxsize=4096)
def describe_tube(
    pressure: float, mass_flux: float, heat_flux: float, diameter: float, inlet_temperature: float
) -> Tube:
    """The arguments are in MPa, kg/m²/s, MW/m², m and K. The pressure is taken as uniform along the tube."""
    liquid_density, vapour_density, saturated_enthalpy, latent_heat = channel.saturation(pressure * 1e6)
    _, conductivity, heat_capacity = channel.transport(pressure, 0.0)
    surface_tension = seuif97.px(pressure, 0.0, channel.TENSION)
    inlet_enthalpy = 1e3 * seuif97.pt(pressure, inlet_temperature - 273.15, channel.ENTHALPY)
    peclet_number = min(mass_flux * diameter * heat_capacity / conductivity, CRITICAL_PECLET_NUMBER)
    departure_enthalpy = heat_flux * 1e6 / mass_flux * peclet_number / DEPARTURE_NUSSELT_NUMBER
    buoyancy = channel.GRAVITY * (liquid_density - vapour_density)
    return Tube(
        mass_flux=mass_flux,
        liquid_density=liquid_density,
        vapour_density=vapour_density,
        inlet_subcooling=(saturated_enthalpy - inlet_enthalpy) / latent_heat,
        departure_subcooling=departure_enthalpy / latent_heat,
        drift_velocity=sqrt(2) * (surface_tension * buoyancy / liquid_density**2) ** 0.25,
        distribution_excess=0.2 * (1 - sqrt(vapour_density / liquid_density)),
    )
