"""Sixteen games written the way modellers write them, each with an exact twin.

Every module has the same five names:

- `step(t, state, actions, rng)` plays one move, and `simulator()` is the game built on it.
- `outcomes(t, state, actions)` lists the same move's outcomes from formulas, without calling
  `step`, and `exact()` is the known model built on it. Where rewards are noisy, an outcome carries
  their mean, which is all that a known model stores.
- `SETTINGS` holds the arguments that the two games share.

The games form three sets:

- `TUNING` is for choosing a learner's design and constants.
- `HELD_OUT` is for reporting the result. It was split from `TUNING` before any learner was run on
  either. It has since shaped the estimated gap and stopping on it, so those are also reported on
  `UNSEEN`.
- `UNSEEN` is a blind test, written after the estimate was designed and without running a learner on
  it. Use it only to report: a choice made on its results would end that.
"""

from . import (
    blood_bank,
    commuters,
    customs,
    emergency_wards,
    fishing_fleets,
    four_queues,
    freight_tenders,
    garden_centre,
    hydro_market,
    lake_patrol,
    museum_chase,
    network_intrusion,
    price_war,
    toy_supply,
    water_mains,
    wind_turbine,
)

TUNING = {
    "network_intrusion": network_intrusion,
    "price_war": price_war,
    "four_queues": four_queues,
    "garden_centre": garden_centre,
    "museum_chase": museum_chase,
    "commuters": commuters,
}

HELD_OUT = {
    "customs": customs,
    "hydro_market": hydro_market,
    "emergency_wards": emergency_wards,
    "blood_bank": blood_bank,
    "lake_patrol": lake_patrol,
    "fishing_fleets": fishing_fleets,
}

UNSEEN = {
    "water_mains": water_mains,
    "freight_tenders": freight_tenders,
    "wind_turbine": wind_turbine,
    "toy_supply": toy_supply,
}
