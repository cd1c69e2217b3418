"""Writes loans.csv and loans-new.csv, which describe no real people."""

import csv
import math
import random
from datetime import date, timedelta
from pathlib import Path

HOMES = {"owner": 0.7, "rent": -0.5, "with parents": 0.0, "": 0.0}
JOBS = {"permanent": 0.8, "self-employed": 0.0, "temporary": -1.2}


def loan(number, chance):
    age, income = chance.randint(19, 70), round(chance.lognormvariate(7.8, 0.45), 2)
    amount, months = 100 * chance.randint(10, 250), chance.choice([12, 24, 36, 48, 60])
    home, job = chance.choices([*HOMES], [9, 7, 3, 1])[0], chance.choices([*JOBS], [6, 2, 2])[0]
    is_declared = chance.random() > 0.07
    odds = (
        2.6 - 9 * amount / months / income + age / 50 + HOMES[home] + JOBS[job] - (not is_declared)
    )
    return {
        "Id": f"L{number:04}",
        "Opened": date(2022, 1, 1) + timedelta(chance.randrange(1000)),
        "Age": age,
        "Income": income if is_declared else "",
        "Home": home,
        "Job": job,
        "Amount": amount,
        "Months": months,
        "Status": "repaid" if chance.random() < (1 + math.tanh(odds)) / 2 else "defaulted",
    }


if __name__ == "__main__":
    chance = random.Random(0)
    rows = [loan(number, chance) for number in range(1, 1001)]
    for name, part in {"loans.csv": rows[:800], "loans-new.csv": rows[800:]}.items():
        with Path(__file__).with_name(name).open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(part)
