"""Terminal charts. They know no finance."""
