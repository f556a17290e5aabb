"""Plans and tiles a pack, unpack or copy."""
