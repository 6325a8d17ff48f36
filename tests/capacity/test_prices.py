import csv

import pytest

from tuner.capacity.prices.table import load_prices
from tuner.model.errors import InputError
from tuner.model.units import GIB


@pytest.fixture
def load(tmp_path):
    def read(content, region=None):
        path = tmp_path / "our prices.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_prices(str(path), region)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "type,price\nt3.small,0.0208",
        "\ufeffInstance Type;Price per hour\r\nT3.Small;0,0208\r\n;\r\nTotal;0,0208\r\n",
        'Our prices\n\nAPI Name,Name,On Demand,Spot\nt3.small,T3 Small,"$0.0208 hourly",$0.01\n',
        "Instance\tPrice ($ per hour)\nt3.small\t2.08E-02\n".encode("utf-16"),
        "type,price\r\nt3.small,0.0208\r\n".encode("utf-16-be"),
        "sep=;\rname;USD a month\rt3.small;15,1840\r",
        'type,price\n t3.small ,"0,0208\u00a0$"\n'.encode("cp1252"),
    ],
)
def test_reads_a_table_however_it_was_saved(load, content):
    table = load(content)
    assert table.prices["t3.small"].hourly == pytest.approx(0.0208)
    assert table.prices["t3.small"].surplus_hourly == 0.05
    assert table.types["t3.small"].baseline_share == 0.2
    assert list(table.types) == ["t3.small"]


def test_a_currency_sign_is_read_or_refused_but_never_lost(load):
    text = "type;Price (€)\nt3.small;0,0208\n"

    assert {load(text.encode(x)).currency for x in ("utf-8", "cp1252", "utf-16")} == {"EUR"}
    assert load(text.replace("Price", "Price\0")).currency == "EUR"
    with pytest.raises(InputError, match="save the sheet as CSV in UTF-8"):
        load(text.encode("utf-16-le"))


def test_other_cells_settle_an_ambiguous_number(load):
    assert (
        load("type;price\nr6i.4xlarge;1,008\nc5.large;0,085").prices["r6i.4xlarge"].hourly == 1.008
    )
    monthly = load("type;monthly\nr6i.4xlarge;1,460\nc5.large;62.05")
    assert monthly.prices["r6i.4xlarge"].hourly == 2


def test_blank_and_zero_are_unknown(load):
    table = load("type,price\nc5.large,0.085\nm5.large,\nm4.large,0\nc4.large,N/A")
    assert list(table.prices) == ["c5.large"]
    assert len(table.types) == 4


def test_keeps_region_date_currency_and_new_types(load):
    content = (
        "type;vCPUs;RAM;price;Region;Date\nm8g.large;2;8192 MiB;0,09 €;eu-west-1;20.07.2026\n"
        "t3.small;;;0,02 €;eu-west-1;\nt3.small;;;0,03 €;eu-west-2;\n"
    )
    table = load(content, "eu-west-1")
    assert (table.currency, table.prices["m8g.large"].date) == ("EUR", "2026-07-20")
    assert (table.types["m8g.large"].arch, table.types["m8g.large"].memory_bytes) == (
        "arm64",
        8 * GIB,
    )
    assert table.prices["t3.small"].hourly == 0.02
    assert table.prices["t3.small"].surplus_hourly is None  # Dollars are not added to euros.
    with pytest.raises(InputError, match="choose one with --region"):
        load(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("type,price\nr6i.4xlarge,1.008", ":2: '1.008' is ambiguous"),
        ("type,price\nc5.large,0,085", ":2: this row has more cells"),
        ("type,price\nc5.large,-0.085", ":2: .* above 0"),
        ("type,price\nc5.large,8.5 cents", ":2: .* not a price"),
        ("type,price\nc5.large,0.1-0.2", ":2: .* not a price"),
        ("type,price\nc5.large,1.2.3", ":2: .* not a number"),
        ("type,price\nc5.lrge,0.1", "did you mean c5.large"),
        ("type,price\nc5.large,0.1\nc5.large,0.2", ":3: .* second"),
        ("type,price\nc5.large,$0.1\nm5.large,€0.2", "mixes USD and EUR"),
        ("type,price,cost\nc5.large,0.1,0.2", ":1: .* could each be the price"),
        ("type,vcpu,memory,price\nt9.small,2,2,0.1", "needs its baseline"),
        ("type,price\n", "holds no price"),
        ("", "no row has the headings"),
        (b"PK\x03\x04", "save the sheet as CSV"),
    ],
)
def test_refuses_with_the_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize("region", ["us-east-1", "us-east-2"])
def test_shipped_figures_agree_with_their_source(shared, region):
    path = shared / "facts/ec2-types.csv"
    shipped, source = load_prices(None, region), load_prices(str(path), region)
    assert (shipped.types, shipped.prices) == (source.types, source.prices)
    for row in csv.DictReader(path.read_text().splitlines()):
        found = shipped.types[row["type"]]
        assert found.burstable == bool(row["credits_per_hour"])
        if found.burstable:
            assert found.steady_cpus * 60 == pytest.approx(float(row["credits_per_hour"]))
