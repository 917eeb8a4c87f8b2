"""What a column's name says of its values."""

import re

ENTITIES = {"user", "customer", "client", "patient", "account", "member", "visitor", "session"}
CODE_WORDS = {"zip", "zipcode", "postal", "postcode", "postalcode", "plz", "fips", "sku", "ean"}
ID_WORDS = {"id", "uid", "uuid", "guid", "key", "code"}
# These end the name of an order's number, but also of a gas reading or a price index.
NUMBERING_WORDS = {"no", "nr", "idx"}
_KINDS = {"type", "category", "class", "kind", "status", "region", "tract", "item", "product"}


def words(name: str) -> list[str]:
    """`CustomerID` and `customer_id` are both customer, id."""
    return [each.lower() for each in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_id(name: str) -> bool:
    *first, last = words(name) or [""]
    if last in ID_WORDS or name.startswith("Unnamed: "):
        return True
    if last == "idx":
        return bool((ENTITIES | _KINDS).intersection(first[-1:]))
    is_gas = name.endswith("NO") and not name.isupper()
    return last in NUMBERING_WORDS and bool(first) and not is_gas and not name[-1].isdigit()


def is_category(name: str) -> bool:
    return is_id(name) or bool((_KINDS | ENTITIES | CODE_WORDS).intersection(words(name)[-1:]))
