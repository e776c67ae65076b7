"""Which stored runs belong to the current model: repeated runs verify what a fingerprint cannot cover."""
