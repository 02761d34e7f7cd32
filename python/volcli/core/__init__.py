"""What every layer needs: errors, notes, checks, threads and progress."""
