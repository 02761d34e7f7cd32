"""The backtest: trades from the screen, a rule or a list, and what they made."""
