"""Verdicts, noise, steps and rankings: tables in, tables out."""
