"""From a matrix file to cases, and from cases to rows."""
