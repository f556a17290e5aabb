"""From a matrix to its cases: keys, spellings, case ids, expansion and filtering."""
