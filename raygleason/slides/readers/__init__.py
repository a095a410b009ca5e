"""One reader for each family of slide formats. `opening` chooses among them."""
