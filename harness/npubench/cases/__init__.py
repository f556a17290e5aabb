"""What a case is: the matrix keys, their spellings, and the identity that follows from them."""
