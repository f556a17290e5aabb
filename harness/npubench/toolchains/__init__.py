"""Toolchains turn a case into an artifact."""
