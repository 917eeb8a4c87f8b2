"""Files on a disk or an object store, and the immutable artifacts that are kept in them."""
