"""A garden centre orders lawnmowers each month, for a demand that peaks in late spring.

An order is paid for and delivered at the end of the month, unless the supplier fails to fill it.
Mowers in stock cost money to keep, and a month in which customers are turned away costs goodwill.
The state is the number of mowers in stock.
"""

import markovgames as mg

from .distributions import poisson

MEAN_DEMAND_BY_MONTH = (2, 3, 8, 15, 20, 17, 12, 8, 6, 4, 2, 3)
ROOM = 45
ORDER_SIZES = [0, 5, 10, 15, 20, 25]
PRICE = 10.0
UNIT_COST = 6.0
DELIVERY_FEE = 12.0
HOLDING_COST = 0.6
STOCKOUT_COST = 15.0
SUPPLIER_RELIABILITY = 0.9


def legal(stock):
    return [[order for order in ORDER_SIZES if stock + order <= ROOM]]


def step(month, stock, actions, rng):
    (order,) = actions
    demand = int(rng.poisson(MEAN_DEMAND_BY_MONTH[month]))
    sold = min(demand, stock)
    stock -= sold
    profit = PRICE * sold - HOLDING_COST * stock
    if demand > sold:
        profit -= STOCKOUT_COST
    if order > 0 and rng.random() < SUPPLIER_RELIABILITY:
        stock += order
        profit -= DELIVERY_FEE + UNIT_COST * order
    return stock, (profit,)


def outcomes(month, stock, actions):
    (order,) = actions
    mean_demand = MEAN_DEMAND_BY_MONTH[month]
    sales = [
        (poisson(mean_demand, stock - left), left, PRICE * (stock - left) - HOLDING_COST * left)
        for left in range(stock + 1)
    ]
    stockout_chance = max(1 - sum(chance for chance, _, _ in sales), 0.0)
    sales.append((stockout_chance, 0, PRICE * stock - STOCKOUT_COST))
    bill = order * UNIT_COST + DELIVERY_FEE if order else 0.0
    for chance, left, takings in sales:
        yield chance * SUPPLIER_RELIABILITY, left + order, (takings - bill,)
        yield chance * (1 - SUPPLIER_RELIABILITY), left, (takings,)


SETTINGS = {
    "players": ["buyer"],
    "actions": [ORDER_SIZES],
    "states": list(range(ROOM + 1)),
    "legal": legal,
    "start": 5,
    "horizon": len(MEAN_DEMAND_BY_MONTH),
}


def simulator():
    largest_bill = DELIVERY_FEE + UNIT_COST * max(ORDER_SIZES)
    worst_loss = largest_bill + STOCKOUT_COST + HOLDING_COST * ROOM
    return mg.Simulator(step, reward_range=(-worst_loss, PRICE * ROOM), **SETTINGS)


def exact():
    return mg.TabularGame.from_outcomes(outcomes, **SETTINGS)
