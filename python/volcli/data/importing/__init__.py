"""From quotes as read to a stored data set."""
