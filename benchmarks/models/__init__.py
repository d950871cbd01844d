"""Twelve games written the way modellers write them, each with an exact twin.

Every module has the same five names:

- `step(t, state, actions, rng)` plays one move, and `simulator()` is the game built on it.
- `outcomes(t, state, actions)` lists the same move's outcomes from formulas, without calling
  `step`, and `exact()` is the known model built on it. Where rewards are noisy, an outcome carries
  their mean, which is all that a known model stores.
- `SETTINGS` holds the arguments that the two games share.

Choose a learner's design and constants on `TUNING` alone, and use `HELD_OUT` only to report the
result. The split was made before any learner was run on these games.
"""

from . import (
    blood_bank,
    commuters,
    customs,
    emergency_wards,
    fishing_fleets,
    four_queues,
    garden_centre,
    hydro_market,
    lake_patrol,
    museum_chase,
    network_intrusion,
    price_war,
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
