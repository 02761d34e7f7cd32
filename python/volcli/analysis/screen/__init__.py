"""The screen: gaps to fair value at three levels, what became of earlier ones, and their ranking."""
