"""A simulated market, for trying volcli without a download."""
