"""From what users write, in TOML and as names, to checked and drawn values."""
