"""The values that carry everything: venues, carry, snapshots, surfaces and prices."""
