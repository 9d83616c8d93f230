"""Write the tables that the shipped weights are trained from, and one to score them on.

python benchmarks/training_tables.py OUT
"""

import csv
import sys
import tomllib
from pathlib import Path

from datasets import FACES, rows

COLUMNS = ["photo", "age", "gender", "race", "mask", "traits"]


def with_full_paths(table):
    folder = (FACES / table).parent.resolve()
    return [
        row | {name: folder / row[name] for name in ("photo", "mask") if name in row}
        for row in rows(table)
    ]


def portraits():
    """Those to train on, and those held out: every second one of people in their 20s."""
    listed = tomllib.loads(Path(__file__).with_name("portrait_traits.toml").read_text())
    everyone = with_full_paths("portraits/portraits.csv")
    for row in everyone:
        number = str(int(row["photo"].stem))
        traits = [trait for trait, numbers in listed.items() if number in numbers.split()]
        row["traits"] = "|".join(traits)
    young = [row for row in everyone if row["source"] == "synthetic" and row["age"][0] == "2"]
    return [row for row in everyone if row not in young[::2]], young[::2]


def write(path, table):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(table)


if __name__ == "__main__":
    out = Path(sys.argv[1])
    out.mkdir(parents=True, exist_ok=True)
    heads, held_out = portraits()
    with_ages = [row | {"mask": ""} for row in heads if row["age"]]
    write(out / "faces.csv", with_full_paths("fairface/train.csv") + with_ages)
    write(out / "heads.csv", heads)
    # To score against: the portraits that were held out, and real ones in their 50s.
    older = [row for row in heads if row["source"] == "official" and row["age"][:1] == "5"]
    write(out / "portraits.csv", held_out + older)
