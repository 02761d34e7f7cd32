"""Option chains and market series: reading, cleaning, storing and splitting them."""
