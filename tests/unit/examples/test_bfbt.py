"""The bundled study's data and physics."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import hpcuq
from hpcuq.examples.bfbt import channel

BFBT_DIRECTORY = Path(channel.__file__).parent
STUDY = hpcuq.load_study(BFBT_DIRECTORY / "study.toml")
NOMINAL_POINT = {name: parameter.nominal for name, parameter in STUDY.spec.parameters.items()}


def compute_voids(**multipliers):
    """Return `(tests, heights)` void fractions, with the other multipliers at their nominal values."""
    return np.column_stack(list(channel.void_fractions(NOMINAL_POINT | multipliers, STUDY.data.columns).values()))


def test_five_multipliers_are_inferred_and_three_fixed():
    assert list(STUDY.priors) == ["P1008", "P1012", "P1022", "P1028", "P1029"]
    assert STUDY.fixed == {"P1009": 1, "P1013": 1, "P1023": 1}
    assert STUDY.data.fitted.sum() == 32


def test_nominal_model_has_the_documented_rms_error():
    assert np.sqrt(np.mean((compute_voids() - STUDY.data.values) ** 2)) == pytest.approx(2.68, abs=0.005)


def test_every_corner_of_the_prior_is_physical():
    corners = itertools.product([0.05, 5], repeat=8)
    voids = np.array([compute_voids(**dict(zip(NOMINAL_POINT, corner))) for corner in corners])
    assert voids.min() >= 0
    assert voids.max() < 100
    assert (np.diff(voids[..., :3]) > 0).all()
    assert np.isnan(compute_voids(P1028=0.0)).all()


def test_each_multiplier_acts_at_the_expected_heights():
    changes = {name: (compute_voids(**{name: 2.0}) - compute_voids()).mean(axis=0) for name in NOMINAL_POINT}
    for name in ("P1008", "P1012"):
        assert (changes[name] < 0).all()
        assert changes[name].argmin() == 0
    assert (changes["P1022"][1:] < -1).all()
    assert (changes["P1028"][1:] > 1).all()
    assert not changes["P1029"][:3].any()
    assert changes["P1029"][3] > 0
    assert all(0 < np.abs(changes[name]).max() < 0.25 for name in STUDY.fixed)


@pytest.mark.parametrize("p1008", [0.05, 1, 5])
@pytest.mark.parametrize("departure_subcooling", [0.005, 0.03, 0.6])
def test_subcooled_profile_solves_its_heat_balance(p1008, departure_subcooling):
    def compute_derivative(_, subcooling):
        ratio = subcooling / departure_subcooling
        return -p1008 * ratio / (p1008 * ratio + 1 - ratio)

    initial_subcooling = min(0.035, departure_subcooling)
    solution = solve_ivp(compute_derivative, [-initial_subcooling, 0.02], [initial_subcooling], rtol=1e-11, atol=1e-14)
    final_subcooling = solution.y[0, -1]
    expected = (0.02 + final_subcooling) / (1 + final_subcooling)
    assert channel.flow_quality(0.02, 0.035, departure_subcooling, p1008) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("vapour_flux", [0.01, 12])
@pytest.mark.parametrize("drift_velocity", [0.1, 1.3])
@pytest.mark.parametrize("friction", [0.005, 2])
def test_void_fraction_converges_to_rounding_error(vapour_flux, drift_velocity, friction):
    def compute_residual(void):
        return void * (vapour_flux + 1.6 + drift_velocity * np.sqrt(1 + friction / (1 - void) ** 3)) - vapour_flux

    expected = brentq(compute_residual, 0, 0.9999, xtol=1e-16)
    assert channel.void_fraction(vapour_flux, 1.6, drift_velocity, friction) == pytest.approx(expected, abs=1e-14)


def test_steam_tables_agree_with_the_iapws_package():
    np.testing.assert_allclose(channel.saturation(7.2e6), [736.16817, 37.696423, 1277653.9, 1492272.8], rtol=1e-7)


def test_uncorrected_table_matches_the_paper(shared_directory):
    paper_lines = (shared_directory / "paper.md").read_text().splitlines()
    expected = [line.split() for line in paper_lines if line.startswith("4101-")]
    assert [line.split(",") for line in (BFBT_DIRECTORY / "uncorrected.csv").read_text().split()[1:]] == expected
