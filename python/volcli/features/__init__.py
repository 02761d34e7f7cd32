"""What models read of earlier days."""
