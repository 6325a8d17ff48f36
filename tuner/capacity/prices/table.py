"""A user's own price table. Sizes that it leaves out come from the shipped one."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from tuner.advice.ec2 import DEFAULT_REGION, shipped_prices, shipped_types
from tuner.capacity.prices import columns as headings
from tuner.capacity.prices.columns import Column
from tuner.capacity.prices.spreadsheet import (
    Row,
    date_text,
    decimal_mark,
    is_blank,
    readings,
    split_number,
)
from tuner.model.errors import InputError, suggestion
from tuner.model.machine_types import ARM, USD, X86, InstanceType, Price, PriceTable
from tuner.model.units import GIB, MIB

MOST_TITLE_ROWS = 30
MOST_MEMORY_BYTES = 64 * 1024 * GIB  # Above any machine on offer: the unit must be wrong.

_NUMERIC = ("price", "surplus", "memory", "baseline")
_BURSTABLE = re.compile(r"t[0-9][a-z]*\..+")
_GRAVITON = re.compile(r"(a1|[a-z]+[0-9]+g[a-z]*)\..+")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|average")


def load_prices(path: str | None, region: str | None) -> PriceTable:
    region = region and _region(region)
    if path is None:
        return shipped_prices(region)
    for rows in readings(path):
        for index, row in enumerate(rows[:MOST_TITLE_ROWS]):
            if columns := headings.columns_of(row.cells):
                return _table(path, row, columns, rows[index + 1 :], region)
    raise InputError("no row has the headings of a price table, such as: type,price per hour", path)


def _region(text: str) -> str:
    return headings.region_in(text) or text.strip().lower()


def _table(
    path: str, header: Row, columns: list[Column], rows: list[Row], region: str | None
) -> PriceTable:
    # A footnote or a subheading has one cell, and pasted pages repeat their headings.
    shipped = shipped_types()
    rows = [x for x in rows if any(x.cells[1:]) or x.cells[0].lower() in shipped]
    rows = [x for x in rows if x.cells != header.cells]
    line = header.line
    try:
        named = [_cell(row, x) for x in columns if x.kind == "region" for row in rows]
        regions = [x.region for x in columns if x.kind == "price" and x.region]
        region = _chosen([*regions, *(_region(x) for x in named if not is_blank(x))], region)
        mark = decimal_mark(_cell(row, x) for x in columns if x.kind in _NUMERIC for row in rows)
        sheet = _Sheet(_by_kind(columns, region), region, mark, shipped)
        for row in rows:
            line = row.line
            if any(row.cells[len(header.cells) :]):
                raise ValueError("this row has more cells than the headings; quote any 0,5")
            sheet.add(row)
    except ValueError as error:
        raise InputError(str(error), path, line) from None
    if not sheet.prices:
        raise InputError("the table holds no price", path)
    currency = sheet.currency or USD
    prices = {
        name: replace(price, surplus_hourly=sheet.types[name].surplus_usd)
        if currency == USD and not price.surplus_hourly
        else price
        for name, price in sheet.prices.items()
    }
    return PriceTable(sheet.types, prices, currency)


def _cell(row: Row, column: Column) -> str:
    return row.cells[column.position] if column.position < len(row.cells) else ""


def _chosen(regions: list[str], wanted: str | None) -> str | None:
    distinct = sorted(set(regions))
    if not distinct or wanted in distinct:
        return wanted
    if wanted is None and (len(distinct) == 1 or DEFAULT_REGION in distinct):
        return distinct[0] if len(distinct) == 1 else DEFAULT_REGION
    raise ValueError(f"the table has prices for {', '.join(distinct)}; choose one with --region")


def _by_kind(columns: list[Column], region: str | None) -> dict[str, Column]:
    here = [x for x in columns if x.region in (None, region)]
    prices = [x for x in here if x.kind == "price"]
    prices = [x for x in prices if headings.period_hours(x.heading) == 1] or prices
    if len(prices) != 1:
        names = " and ".join(repr(x.heading) for x in prices[:2]) or "several columns"
        raise ValueError(f"{names} could each be the price; keep one")
    # A region's own column wins over a general one, and otherwise the first.
    found = {x.kind: x for x in sorted(here, key=lambda x: (bool(x.region), -x.position))}
    return {**found, "price": prices[0], "type": found.get("type") or found["name"]}


@dataclass
class _Sheet:
    """Its methods raise ValueError with the cause."""

    columns: dict[str, Column]
    region: str | None
    mark: str | None
    shipped: dict[str, InstanceType]
    currency: str | None = None
    types: dict[str, InstanceType] = field(default_factory=dict)
    prices: dict[str, Price] = field(default_factory=dict)

    def add(self, row: Row) -> None:
        cells = {
            k: x for k, column in self.columns.items() if not is_blank(x := _cell(row, column))
        }
        name = cells.get("type", "").lower()
        if _SUMMARY.fullmatch(name) or _SUMMARY.fullmatch(row.cells[0].lower()):
            return
        if "region" in cells and _region(cells["region"]) != self.region:
            return
        hourly = self._money(cells, "price")
        if not name:
            if hourly:
                raise ValueError("this price has no instance type")
            return
        self.types[name] = self._type(name, cells)
        if not hourly:  # Exports write 0 for a type that is not on offer.
            return
        if name in self.prices and self.prices[name].hourly != hourly:
            raise ValueError(f"{name} has a second, different price; keep one")
        date = date_text(cells["date"]) if "date" in cells else None
        self.prices[name] = Price(hourly, self.region, date, self._money(cells, "surplus"))

    def _money(self, cells: dict[str, str], kind: str) -> float | None:
        if kind not in cells:
            return None
        heading = self.columns[kind].heading
        amount, unit = split_number(cells[kind], self.mark)
        if not headings.is_price_unit(unit):
            raise ValueError(f"{cells[kind]!r} is not a price such as 0.0208 or $15.18 a month")
        stated = cells.get("currency", "")
        currency = headings.currency_in(stated) or stated.upper()
        currency = currency or headings.currency_in(f"{unit} {heading}") or ""
        signed = headings.currency_in(unit) if "$" not in unit or currency[-1:] != "D" else None
        for each in filter(None, (currency, signed)):
            if self.currency not in (None, each):
                raise ValueError(f"the table mixes {self.currency} and {each}")
            self.currency = each
        return amount / (headings.period_hours(unit) or headings.period_hours(heading) or 1)

    def _number(self, cells: dict[str, str], kind: str) -> tuple[float, str]:
        number, unit = split_number(cells[kind], self.mark)
        if number <= 0:
            raise ValueError(f"{self.columns[kind].heading} must be above 0")
        return number, unit

    def _type(self, name: str, cells: dict[str, str]) -> InstanceType:
        found = self.shipped.get(name)
        if found is None:
            if "vcpus" not in cells or "memory" not in cells:
                hint = suggestion(name, self.shipped)
                raise ValueError(f"{name!r} is new to tuner, so needs its vCPUs and memory{hint}")
            if _BURSTABLE.fullmatch(name) and "baseline" not in cells:
                raise ValueError(f"{name} is burstable, so needs its baseline, such as 20%")
            arm = _GRAVITON.fullmatch(name) or re.search("arm|aarch", cells.get("arch", ""), re.I)
            found = InstanceType(name, 0, 0, ARM if arm else X86)
        if "vcpus" in cells:
            vcpus, _ = self._number(cells, "vcpus")
            if vcpus % 1:
                raise ValueError(f"{cells['vcpus']!r} is not a whole number of vCPUs")
            found = replace(found, vcpus=int(vcpus))
        if "memory" in cells:
            found = replace(found, memory_bytes=self._memory_bytes(cells))
        if "baseline" in cells:
            number, unit = self._number(cells, "baseline")
            if number > 100:
                raise ValueError(f"{cells['baseline']!r} is not a percentage of one vCPU")
            share = number if number < 1 and "%" not in unit else number / 100
            found = replace(found, baseline_share=share if share < 1 else None)
        return found

    def _memory_bytes(self, cells: dict[str, str]) -> int:
        number, unit = self._number(cells, "memory")
        prefix = re.search(
            r"\b([mgt])i?b?\b", headings.words(unit or self.columns["memory"].heading)
        )
        size_bytes = int(
            number * {"m": MIB, "g": GIB, "t": 1024 * GIB}[prefix[1] if prefix else "g"]
        )
        if (unit and not prefix) or not MIB <= size_bytes <= MOST_MEMORY_BYTES:
            raise ValueError(f"{cells['memory']!r} is not a size of memory, such as 2 GiB")
        return size_bytes
