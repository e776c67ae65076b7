"""The tube model of the two-facility benchmark."""

import numpy as np
import pytest
import tube

CONDITIONS = {"pressure": 7.0, "mass_flux": 1000.0, "heat_flux": 1.0, "diameter": 0.012, "inlet_temperature": 473.15}
# Steam tables at 7 MPa, in SI units.
LIQUID_DENSITY = 739.7
VAPOUR_DENSITY = 36.52
LATENT_HEAT = 1505.1e3
SURFACE_TENSION = 0.01763


@pytest.mark.parametrize(("p1012", "slip"), [(1.0, 1.0), (2.0, 0.5)])
def test_void_follows_levy_profile_and_drift_flux_relation(p1012, slip):
    equilibrium_quality = np.array([-0.2, -0.04, 0.0, 0.2])
    departure_subcooling = 1e6 / 1000 / 0.0065 / LATENT_HEAT / p1012  # a Stanton number of 0.0065
    subcooling = departure_subcooling * np.exp(-equilibrium_quality / departure_subcooling - 1)
    quality = (equilibrium_quality + subcooling) / (1 + subcooling)
    quality[equilibrium_quality < -departure_subcooling] = 0
    distribution_parameter = 1 + slip * 0.2 * (1 - np.sqrt(VAPOUR_DENSITY / LIQUID_DENSITY))
    buoyancy = 9.807 * (LIQUID_DENSITY - VAPOUR_DENSITY)
    drift_velocity = slip * 1.414 * (SURFACE_TENSION * buoyancy / LIQUID_DENSITY**2) ** 0.25
    volume_ratio = quality + (1 - quality) * VAPOUR_DENSITY / LIQUID_DENSITY
    expected = 100 * quality / (distribution_parameter * volume_ratio + VAPOUR_DENSITY * drift_velocity / 1000)

    conditions = {name: np.full(4, value) for name, value in CONDITIONS.items()} | {"quality": equilibrium_quality}
    outputs = tube.compute_void({"P1008": 1.0, "P1012": p1012, "tube_slip": slip}, conditions)
    assert outputs["void"] == pytest.approx(expected, abs=0.02)
