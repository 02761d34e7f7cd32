"""The reading of users' files and publishers' downloads as clean quotes and series, in memory."""
