"""Files of references and hypotheses: telling their format, reading them, and pairing them up."""
