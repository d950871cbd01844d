"""A workshop makes rocking horses for one shop, in the ten weeks before Christmas.

The workshop chooses how many to start while the shop chooses how many to order. Labour gets dearer
as demand climbs, and some horses come out flawed. An order is filled from last week's stock, and
the workshop pays a penalty for each horse short. Customers who find none pay and wait, up to a
limit, and are refunded if still waiting at Christmas. The state is the workshop's stock and the
shop's, which is negative when customers are waiting.
"""

import markovgames as mg

from .distributions import binomial

BUYING_CHANCE_BY_WEEK = (0.1, 0.1, 0.15, 0.2, 0.3, 0.45, 0.6, 0.75, 0.85, 0.5)
MAKING_COST_BY_WEEK = (3.0, 3.0, 3.0, 3.5, 4.0, 5.0, 6.0, 7.0, 8.0, 8.0)
LAST_WEEK = len(BUYING_CHANCE_BY_WEEK) - 1
VISITORS = 6
BATCHES = [0, 2, 4]
ORDERS = [0, 1, 3, 5]
SOUND_CHANCE = 0.85
WORKSHOP_ROOM = 9
SHOP_ROOM = 7
LONGEST_WAITING_LIST = 3
WHOLESALE_PRICE = 10.0
RETAIL_PRICE = 18.0
SHORTFALL_PENALTY = 2.0
WORKSHOP_STORAGE_COST = 0.4
SHOP_STORAGE_COST = 1.2
WAITING_COST = 3.0


def legal(stocks):
    _, shop = stocks
    return BATCHES, [order for order in ORDERS if shop + order <= SHOP_ROOM]


def step(week, stocks, actions, rng):
    workshop, shop = stocks
    batch, order = actions
    shipped = min(order, workshop)
    workshop -= shipped
    shop += shipped
    bill = WHOLESALE_PRICE * shipped - SHORTFALL_PENALTY * (order - shipped)
    workshop_profit = bill - MAKING_COST_BY_WEEK[week] * batch - WORKSHOP_STORAGE_COST * workshop
    for _ in range(batch):
        if rng.random() < SOUND_CHANCE and workshop < WORKSHOP_ROOM:
            workshop += 1
    shop_profit = -bill
    for _ in range(VISITORS):
        if rng.random() < BUYING_CHANCE_BY_WEEK[week] and shop > -LONGEST_WAITING_LIST:
            shop -= 1
            shop_profit += RETAIL_PRICE
    if shop >= 0:
        shop_profit -= SHOP_STORAGE_COST * shop
    else:
        shop_profit += shop * (WAITING_COST + (RETAIL_PRICE if week == LAST_WEEK else 0.0))
    return (workshop, shop), (workshop_profit, shop_profit)


def outcomes(week, stocks, actions):
    workshop, shop = stocks
    batch, order = actions
    short = max(order - workshop, 0)
    kept = max(workshop - order, 0)
    supply = shop + order - short
    bill = order * WHOLESALE_PRICE - short * (WHOLESALE_PRICE + SHORTFALL_PENALTY)
    workshop_profit = bill - batch * MAKING_COST_BY_WEEK[week] - kept * WORKSHOP_STORAGE_COST
    for buyers, demand_chance in enumerate(binomial(VISITORS, BUYING_CHANCE_BY_WEEK[week])):
        sold = min(buyers, supply + LONGEST_WAITING_LIST)
        unsold, waiting = max(supply - sold, 0), max(sold - supply, 0)
        takings = RETAIL_PRICE * (sold - waiting * (week == LAST_WEEK))
        shop_profit = takings - bill - unsold * SHOP_STORAGE_COST - waiting * WAITING_COST
        for sound, making_chance in enumerate(binomial(batch, SOUND_CHANCE)):
            after = (min(WORKSHOP_ROOM, kept + sound), supply - sold)
            yield demand_chance * making_chance, after, (workshop_profit, shop_profit)


SETTINGS = {
    "players": ["workshop", "shop"],
    "actions": [BATCHES, ORDERS],
    "states": [
        (workshop, shop)
        for workshop in range(WORKSHOP_ROOM + 1)
        for shop in range(-LONGEST_WAITING_LIST, SHOP_ROOM + 1)
    ],
    "legal": legal,
    "start": (2, 1),
    "horizon": len(BUYING_CHANCE_BY_WEEK),
}


def simulator():
    # The shop's worst week is a last one with three refunds, and its best has six sales.
    return mg.Simulator(step, reward_range=[(-42, 50), (-63, 110)], **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
