"""What the columns of a vendor's chain mean."""
