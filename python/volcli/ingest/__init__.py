"""From users' files and publishers' downloads to clean quotes and series, in memory."""
