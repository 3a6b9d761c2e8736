"""Adapting a pretrained recogniser to a channel."""
