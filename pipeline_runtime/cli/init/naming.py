"""What a column's name says of its values."""

import re
from collections.abc import Iterable

ENTITIES = {"user", "customer", "client", "patient", "account", "member", "visitor", "session"}
CODE_WORDS = {"zip", "zipcode", "postal", "postcode", "postalcode", "plz", "fips", "sku", "ean"}
ID_WORDS = {"id", "uid", "uuid", "guid", "key", "code"}
# These words alone don't make an id: they end an order's number, but also a gas reading or an
# index.
NUMBERING_WORDS = {"no", "nr", "idx"}
QUANTITIES = {"quantity", "qty", "units"}
PRICES = {"price"}
TOTALS = {"amount", "total", "revenue", "spend", "value", "sales"}
_KINDS = {"type", "category", "class", "kind", "status", "region", "tract", "item", "product"}
_MEASURES = {"per", "count", "total", "sum", "avg", "mean", "median", "max", "min", "population"}


def words(name: str) -> list[str]:
    """`CustomerID` and `customer_id` are both customer, id."""
    return [each.lower() for each in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _is_measure(name: str) -> bool:
    """`orders_per_customer` and `sku_count` only mention an id."""
    own = words(name)
    return own[:1] in (["n"], ["num"]) or not _MEASURES.isdisjoint(own)


def is_code(name: str) -> bool:
    return not (CODE_WORDS.isdisjoint(words(name)) or _is_measure(name))


def is_id(name: str) -> bool:
    *first, last = words(name) or [""]
    if last in ID_WORDS or name.startswith("Unnamed: "):
        return True
    if last == "idx":
        return bool((ENTITIES | _KINDS).intersection(first[-1:]))
    is_gas = name.endswith("NO") and not name.isupper()
    return last in NUMBERING_WORDS and bool(first) and not is_gas and not name[-1].isdigit()


def is_category(name: str) -> bool:
    is_kind = bool((_KINDS | ENTITIES | CODE_WORDS).intersection(words(name)[-1:]))
    # `item_01` and `item_02` are more often amounts of each item than two kinds.
    is_numbered = name[-1:].isdigit() and not is_code(name)
    return is_id(name) or (is_kind and not _is_measure(name) and not is_numbered)


def is_number_of(name: str) -> bool:
    """A shirt's or an order's number is no amount."""
    return words(name)[-1:] == ["number"]


def first_with(names: Iterable[str], wanted: set[str]) -> str | None:
    return next((name for name in names if wanted.intersection(words(name))), None)
