"""From channel files, which may include and choose among others, to the steps that run."""
