"""The network that maps a contract and the day's market state to a vol."""
