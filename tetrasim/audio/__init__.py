"""Reading, writing, resampling and measuring audio. Samples are float32, full scale 1."""
