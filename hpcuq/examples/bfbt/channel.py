"""A steady drift-flux boiling channel for BFBT assembly 4. It is an open stand-in for TRACE, and is not TRACE.

Nothing in it is tuned to the measurements. SI units throughout, but for the table's conditions and the result.

    P1008  single-phase share of the wall heat in subcooled boiling     flow_quality
    P1012  divides the subcooling at bubble departure                   flow_quality
    P1009  heat to the vapour at dry spots on the wall                  void_profile
    P1013  heat to nucleate boiling, which competes with it             void_profile
    P1022  wall friction: on the slip, and on the pressure              void_fraction, void_profile
    P1023  spacer losses, which lower the pressure downstream           void_profile
    P1028  interfacial drag in the bundle (Bestion)                     void_profile
    P1029  interfacial drag above the heated length (Kataoka-Ishii)     void_profile
"""

from functools import lru_cache
from math import exp, expm1, nan, pi, sqrt
from typing import NamedTuple

import numpy as np
import seuif97

GRAVITY = 9.80665
FLOW_AREA = 9463e-6
HYDRAULIC_DIAMETER = 12.87e-3
HEATED_LENGTH = 3.708
HEATED_AREA = 60 * pi * 12.3e-3 * HEATED_LENGTH
SPACERS = (0.455, 0.967, 1.479, 1.991, 2.503, 3.015, 3.527)
SPACER_LOSS = 1.2
HEIGHTS = {"VoidF1": 0.682, "VoidF2": 1.706, "VoidF3": 2.730, "VoidF4": HEATED_LENGTH + 0.05}
DRY_WALL = 0.02  # assumed: the share of the wall that vapour touches before dryout
RELAXATION_LENGTH = 10 * HYDRAULIC_DIAMETER  # assumed: for the slip to adjust above the heated length
TOLERANCE = 1e-9  # on Newton's last step, which leaves an error of about its square
TEMPERATURE, DENSITY, VOLUME, ENTHALPY, HEAT_CAPACITY, VISCOSITY, CONDUCTIVITY, TENSION = 1, 2, 3, 4, 8, 24, 26, 29


class Station(NamedTuple):
    """What the multipliers leave alone at one height."""

    enthalpy: float
    gravity_loss: float  # of pressure since the inlet, acceleration included
    friction_loss: float
    spacer_loss: float
    unheated: float  # how far the drift velocity has moved from Bestion's to Kataoka and Ishii's


class Channel(NamedTuple):
    """What the multipliers leave alone in one test. The two qualities are subcoolings over the latent heat."""

    pressure: float
    mass_flux: float
    inlet_subcooling: float
    departure_subcooling: float
    friction_factor: float
    dry_over_boiling: float  # the wall's conductance to vapour over that to nucleate boiling
    superheat_volume: float  # the vapour's gain in volume from one latent heat of superheat
    unheated_drift: float
    stations: tuple[Station, ...]


def void_fractions(parameters: dict[str, float], conditions: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Void in per cent, from pressure (MPa), flow (t/h), inlet subcooling (kJ/kg) and power (MW)."""
    tests = zip(*[conditions[name].tolist() for name in ("pressure", "flow", "subcooling", "power")])
    voids = np.array([void_profile(parameters, describe_channel(*test)) for test in tests])
    return {name: voids[:, place] for place, name in enumerate(HEIGHTS)}


def void_profile(multipliers: dict[str, float], channel: Channel) -> list[float]:
    p1008, p1009, p1012, p1013 = (multipliers[name] for name in ("P1008", "P1009", "P1012", "P1013"))
    p1022, p1023, p1028, p1029 = (multipliers[name] for name in ("P1022", "P1023", "P1028", "P1029"))
    if min(p1008, p1012, p1013, p1028, p1029) <= 0 or min(p1009, p1022, p1023) < 0:
        return [nan] * len(HEIGHTS)  # the closure laws are singular
    dry_share = p1009 * channel.dry_over_boiling / (p1009 * channel.dry_over_boiling + p1013)
    voids = []
    for enthalpy, gravity_loss, friction_loss, spacer_loss, unheated in channel.stations:
        pressure = channel.pressure - gravity_loss - p1022 * friction_loss - p1023 * spacer_loss
        liquid, vapour, saturated, latent = saturation(pressure)
        equilibrium = (enthalpy - saturated) / latent
        quality = flow_quality(equilibrium, channel.inlet_subcooling, channel.departure_subcooling / p1012, p1008)
        # Heat that goes to the vapour swells it instead of making more.
        vapour_flux = channel.mass_flux * quality * ((1 - dry_share) / vapour + dry_share * channel.superheat_volume)
        liquid_flux = channel.mass_flux * (1 - quality * (1 - dry_share)) / liquid
        buoyancy = GRAVITY * (liquid - vapour)
        bestion = 0.188 * sqrt(buoyancy * HYDRAULIC_DIAMETER / vapour / p1028)
        drift = (1 - unheated) * bestion + unheated * channel.unheated_drift / sqrt(p1029)
        friction = p1022 * channel.friction_factor * liquid * liquid_flux**2 / (2 * HYDRAULIC_DIAMETER)
        voids.append(100 * void_fraction(vapour_flux, liquid_flux, drift, friction / buoyancy))
    return voids


def flow_quality(equilibrium: float, inlet: float, departure: float, p1008: float) -> float:
    """Subcooled boiling. With r the liquid's subcooling over that at departure, Lahey's split of the wall heat is r to
    the liquid and 1 - r to vapour. Weighting the first by P1008 gives the liquid P1008 r / (P1008 r + 1 - r), so that

        (P1008 - 1) (r - r0) + ln(r / r0) + P1008 (x_e - x_e0) / departure = 0,

    from the start of boiling (0). At P1008 = 1 this is Levy's exponential profile.
    """
    start = min(inlet, departure)
    if equilibrium <= -start:
        return 0.0
    weight, heat = (p1008 - 1) * start / departure, p1008 * (equilibrium + start) / departure
    logarithm, step = 0.0, 1.0  # ln(r / r0)
    while abs(step) > TOLERANCE:
        change = weight * expm1(logarithm)
        step = (change + logarithm + heat) / (change + weight + 1)
        logarithm -= step
    subcooling = start * exp(logarithm)
    return (equilibrium + subcooling) / (1 + subcooling)


def void_fraction(vapour_flux: float, liquid_flux: float, drift: float, friction: float) -> float:
    """Solve α (j + V) = j_g, with V = drift · sqrt(1 + friction / (1 - α)³) from the two phases' momentum balances.

    The left side rises and is convex, so Newton's method closes in from above.
    """
    if liquid_flux <= 0:
        return 1.0
    flux = vapour_flux + liquid_flux
    void, step = vapour_flux / (flux + drift * sqrt(1 + friction)), 1.0
    while abs(step) > TOLERANCE:
        wall = friction / (1 - void) ** 3
        velocity = drift * sqrt(1 + wall)
        slope = flux + velocity + 1.5 * void * velocity * wall / ((1 + wall) * (1 - void))
        step = (void * (flux + velocity) - vapour_flux) / slope
        void -= step
    return void


def saturation(pressure: float) -> tuple[float, float, float, float]:
    """IAPWS-IF97: the densities of liquid and vapour, the liquid's enthalpy and the latent heat."""
    megapascals, steam = pressure / 1e6, seuif97.px
    liquid, vapour = steam(megapascals, 0.0, ENTHALPY), steam(megapascals, 1.0, ENTHALPY)
    return steam(megapascals, 0.0, DENSITY), steam(megapascals, 1.0, DENSITY), 1e3 * liquid, 1e3 * (vapour - liquid)


@lru_cache(maxsize=4096)
def describe_channel(megapascals: float, tonnes_an_hour: float, subcooling: float, megawatts: float) -> Channel:
    """The table's pressure is taken to hold at the inlet, where its subcooling does."""
    liquid, vapour, saturated, latent = saturation(megapascals * 1e6)
    viscosity, conductivity, capacity = transport(megapascals, 0.0)
    mass_flux, heat_flux = tonnes_an_hour / 3.6 / FLOW_AREA, megawatts * 1e6 / HEATED_AREA
    inlet, rise = saturated - subcooling * 1e3, megawatts * 1e6 / (mass_flux * FLOW_AREA)

    peclet = mass_flux * HYDRAULIC_DIAMETER * capacity / conductivity
    departure = heat_flux / mass_flux * min(peclet, 70_000) / 455  # Saha and Zuber
    friction_factor = 0.184 * (mass_flux * HYDRAULIC_DIAMETER / viscosity) ** -0.2  # McAdams

    def enthalpy(height: float) -> float:
        return inlet + rise * min(height / HEATED_LENGTH, 1)

    def volume(height: float) -> float:
        """Of the homogeneous mixture, which is enough for the pressure."""
        return 1 / liquid + max(enthalpy(height) - saturated, 0) / latent * (1 / vapour - 1 / liquid)

    stations = []
    for top in HEIGHTS.values():
        volumes = np.array([volume(height) for height in (np.arange(100) + 0.5) * top / 100])
        gravity = GRAVITY * top * float(np.mean(1 / volumes)) + mass_flux**2 * (volume(top) - volume(0))
        friction = friction_factor * top / HYDRAULIC_DIAMETER * mass_flux**2 / 2 * float(volumes.mean())
        spacers = SPACER_LOSS * mass_flux**2 / 2 * sum(volume(height) for height in SPACERS if height < top)
        unheated = -expm1(-max(top - HEATED_LENGTH, 0) / RELAXATION_LENGTH)
        stations.append(Station(enthalpy(top), gravity, friction, spacers, unheated))

    warm = seuif97.px(megapascals, 1.0, TEMPERATURE) + 10
    swelling = (seuif97.pt(megapascals, warm, VOLUME) - 1 / vapour) * latent
    superheat = 1e3 * seuif97.pt(megapascals, warm, ENTHALPY) - saturated - latent
    return Channel(
        megapascals * 1e6, mass_flux, subcooling * 1e3 / latent, departure / latent, friction_factor,
        dry_over_boiling(megapascals, mass_flux * rise / latent / 2, heat_flux), swelling / superheat,
        kataoka_ishii(liquid, vapour, viscosity, seuif97.px(megapascals, 0.0, TENSION)), tuple(stations),
    )  # fmt: skip


def transport(megapascals: float, quality: float) -> tuple[float, float, float]:
    """Viscosity, conductivity and heat capacity of the saturated liquid (quality 0) or vapour (1)."""
    viscosity, conductivity, capacity = (
        seuif97.px(megapascals, quality, code) for code in (VISCOSITY, CONDUCTIVITY, HEAT_CAPACITY)
    )
    return viscosity, conductivity, 1e3 * capacity


def dry_over_boiling(megapascals: float, vapour_mass_flux: float, heat_flux: float) -> float:
    """Dittus and Boelter's coefficient on the dry wall, over Thom's for nucleate boiling on the rest."""
    viscosity, conductivity, capacity = transport(megapascals, 1.0)
    reynolds, prandtl = vapour_mass_flux * HYDRAULIC_DIAMETER / viscosity, viscosity * capacity / conductivity
    convection = 0.023 * reynolds**0.8 * prandtl**0.4 * conductivity / HYDRAULIC_DIAMETER
    boiling = heat_flux / (22.65 * sqrt(heat_flux / 1e6) * exp(-megapascals / 8.7))
    return DRY_WALL * convection / ((1 - DRY_WALL) * boiling)


def kataoka_ishii(liquid: float, vapour: float, viscosity: float, tension: float) -> float:
    """The drift velocity in an open channel, for a liquid of low viscosity."""
    laplace = sqrt(tension / (GRAVITY * (liquid - vapour)))
    viscosity_number = viscosity / sqrt(liquid * tension * laplace)
    scaled = 0.0019 * min(HYDRAULIC_DIAMETER / laplace, 30) ** 0.809 * (vapour / liquid) ** -0.157
    return scaled * viscosity_number**-0.562 * (tension * GRAVITY * (liquid - vapour) / liquid**2) ** 0.25
