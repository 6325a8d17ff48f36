"""What the headings of a price table mean."""

from __future__ import annotations

import re
from typing import NamedTuple

_REGION = re.compile(r"\b[a-z]{2} (?:gov )?(?:north|south|east|west|central)[a-z]* [0-9]\b")
_CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP", "₹": "INR"}
_CODES = "usd|eur|gbp|inr|jpy|cny|chf|cad|aud|nzd|sgd|brl|sek|nok|dkk|pln|czk|zar|krw|mxn"
# The first pattern that a heading holds decides. None is a column that is not read.
_KINDS = (
    (None, r"\b(spot|reserved|savings|windows|rhel|sles|source|notes?|network|storage|gpus?)\b"),
    ("surplus", r"\b(surplus|credit (price|cost))\b"),
    (None, r"\bcredits?\b|\bper (v ?cpu|gi?b)\b"),
    ("baseline", r"\bbaseline\b"),
    ("date", r"\b(date|as of|updated)\b"),
    ("currency", r"^currency"),
    ("price", rf"\b(prices?|costs?|rate|hourly|monthly|hour|hr|month|on ?demand|{_CODES})\b"),
    ("memory", r"\b(memory|mem|ram)\b"),
    ("arch", r"\barch(itecture)?\b"),
    ("vcpus", r"^(number of )?(v ?cpus?|cpus?|cores)( count)?$"),
    ("region", r"^(aws )?(region( code| name)?|location)$"),
    ("type", r"^((ec2 )?instance( ?type)?|api name|machine type)s?$"),
    ("name", r"^(type|name|instance (name|size)|machine|size|model|sku)$"),
)
_PERIODS_H = {"month(ly)?|mo": 730, "year(ly)?|yr|annual(ly)?": 8760, "day|daily": 24}


class Column(NamedTuple):
    position: int
    heading: str
    kind: str
    region: str | None  # Where each region has columns of its own.


def words(text: str) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text)
    return " ".join(re.findall(r"[a-z]+|[0-9]+", spaced.lower())).replace("ec 2", "ec2")


def region_in(text: str) -> str | None:
    match = _REGION.search(words(text))
    return match[0].replace(" ", "-") if match else None


def columns_of(cells: list[str]) -> list[Column]:
    """Nothing unless these are the headings of a price table."""
    columns = []
    for position, heading in enumerate(cells):
        plain = words(heading)
        plain = plain.replace("per vcpu", "") if "baseline" in plain else plain
        region = region_in(heading)
        bare = "price" if region and words(region) == plain else None
        if kind := next((kind for kind, form in _KINDS if re.search(form, plain)), bare):
            columns.append(Column(position, heading, kind, region))
    kinds = {column.kind for column in columns}
    return columns if "price" in kinds and kinds & {"type", "name"} else []


def currency_in(text: str) -> str | None:
    if code := re.search(rf"\b({_CODES})\b", words(text)):
        return code[0].upper()
    return next((code for sign, code in _CURRENCIES.items() if sign in text), None)


def period_hours(text: str) -> int | None:
    periods = {**_PERIODS_H, "hour(ly)?|hrs?|h": 1}
    return next(
        (h for form, h in periods.items() if re.search(rf"\b({form})\b", words(text))), None
    )


def is_price_unit(text: str) -> bool:
    """Whether the text around a price is only a currency and a period."""
    units = "|".join((_CODES, *_PERIODS_H, "hour(ly)?|hrs?|h|per|an?|us"))
    signs = re.sub(r"[a-z/ ]", "", text.lower())
    return set(signs) <= set(_CURRENCIES) and all(
        re.fullmatch(units, x) for x in words(text).split()
    )
