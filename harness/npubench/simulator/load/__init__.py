"""Turns the bytes of a design into the records of the engine. It needs no clock."""
