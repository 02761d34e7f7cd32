"""Training: runs, sweeps, and the models that commands train for themselves on earlier days."""
