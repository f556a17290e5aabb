"""Results, presented for people."""
