"""Point-in-time joins: each row gets a table's values as they were known at its time."""
