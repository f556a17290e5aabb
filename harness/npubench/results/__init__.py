"""Result rows: their schema and their store."""
