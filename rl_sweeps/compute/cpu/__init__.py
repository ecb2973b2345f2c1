"""The Nature network on a CPU, skipping zeros. Results equal the dense layers' up to rounding."""
