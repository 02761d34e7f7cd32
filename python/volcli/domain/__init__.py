"""What every layer shares: errors, units, the quote table and option pricing."""
