"""Predicts the latencies of listed designs, and fits timing profiles to measured ones."""
