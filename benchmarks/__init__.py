"""Speed against peers, and fidelity. Run ``python -m benchmarks --help``."""
