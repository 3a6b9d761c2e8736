"""Plots and pages. The layers below draw nothing."""
